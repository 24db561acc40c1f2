//! Compares the arrays in two `.npy`, `.npz` or `.safetensors` files, a piece at a time.
//!
//! `formats` finds each tensor in its file, `dtype` turns its bytes into numbers, `pieces` pairs the
//! elements of two tensors, and `tally` judges them. This module imports nothing else of ours, so
//! that the benchmark can include it.

mod dtype;
mod formats;
mod pieces;
mod tally;

use std::ops::ControlFlow;

pub use formats::{Tensor, Tensors};
pub use tally::{Blind, Tally, Tolerance};

/// Why two files' elements cannot be paired, if they cannot.
pub fn mismatch(ours: &Tensors, baseline: &Tensors) -> Option<String> {
    if let Some(name) = baseline.0.keys().find(|name| !ours.0.contains_key(*name)) {
        return Some(format!("it lacks the baseline's tensor `{name}`"));
    }
    for (name, tensor) in &ours.0 {
        let Some(other) = baseline.0.get(name) else {
            return Some(format!("it has a tensor `{name}`, which the baseline lacks"));
        };
        let subject = if name.is_empty() { "it".into() } else { format!("`{name}`") };
        if tensor.shape != other.shape {
            let [own, other] = [&tensor.shape, &other.shape];
            return Some(format!(
                "{subject} has the shape {own:?}, and the baseline has {other:?}"
            ));
        }
        if tensor.dtype != other.dtype {
            return Some(format!(
                "{subject} contains {}, and the baseline contains {}",
                tensor.dtype, other.dtype
            ));
        }
    }
    None
}

/// Judges every element. The files must have no [`mismatch`].
pub fn compare(ours: &Tensors, baseline: &Tensors, tolerance: Tolerance) -> std::io::Result<Tally> {
    let mut tally = Tally::new(tolerance);
    for (name, tensor) in &ours.0 {
        let _ = pieces::for_each(tensor, &baseline.0[name], |piece| {
            tally.add(name, piece);
            ControlFlow::Continue(())
        })?;
    }
    Ok(tally)
}

/// The control: judges the first piece that has a finite element, with that one moved just past the
/// tolerance. `None` if the baseline has no such element.
pub fn compare_with_one_moved(
    ours: &Tensors,
    baseline: &Tensors,
    tolerance: Tolerance,
) -> std::io::Result<Option<Tally>> {
    let mut tally = Tally::new(tolerance);
    for (name, tensor) in &ours.0 {
        let flow = pieces::for_each(tensor, &baseline.0[name], |piece| {
            if !tolerance.move_one_past(piece) {
                return ControlFlow::Continue(());
            }
            tally.add(name, piece);
            ControlFlow::Break(())
        })?;
        if flow.is_break() {
            return Ok(Some(tally));
        }
    }
    Ok(None)
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_type_has_the_values_that_pytorch_gives_it() {
        let open = |name: &str| {
            let path =
                format!("{}/tests/captures/arrays/{name}.safetensors", env!("CARGO_MANIFEST_DIR"));
            super::Tensors::open(path.as_ref()).unwrap()
        };
        let exact = super::Tolerance { rtol: 0.0, atol: 0.0 };
        let tally = super::compare(&open("types"), &open("types-as-float64"), exact).unwrap();
        assert_eq!(tally.worst.map(|worst| worst.tensor), None);
        assert_eq!(tally.elements, 7 * 256 + 8 * 1075);
    }
}
