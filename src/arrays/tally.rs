//! Compares the pairs of elements that `pieces` reads. It counts those that differ, and keeps the
//! worst one and the tolerance that would have passed, for the check's message.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Add;

use super::dtype::Numbers;
use super::pieces::Piece;

/// An element is close when `|a - b| <= atol + rtol * |b|`, where `b` is the baseline's.
#[derive(Clone, Copy)]
pub struct Tolerance {
    pub rtol: f64,
    pub atol: f64,
}

#[derive(Clone, Copy)]
pub struct Element {
    value: f64,
    imaginary: Option<f64>,
    remainder: Option<f64>,
}

impl Element {
    fn of(numbers: &Numbers, place: usize) -> Self {
        Self {
            value: numbers.values[place],
            imaginary: numbers.imaginary.get(place).copied(),
            remainder: numbers.remainders.get(place).copied(),
        }
    }

    fn parts(self) -> [f64; 2] {
        [self.value, self.imaginary.unwrap_or(0.0)]
    }

    fn is_finite(self) -> bool {
        self.parts().iter().all(|part| part.is_finite())
    }

    fn is_same_as(self, other: Self) -> bool {
        let is_same = |(a, b): (f64, f64)| a == b || (a.is_nan() && b.is_nan());
        self.parts().into_iter().zip(other.parts()).all(is_same)
    }

    fn size(self) -> f64 {
        self.imaginary.map_or(self.value.abs(), |imaginary| self.value.hypot(imaginary))
    }

    fn distance_to(self, other: Self) -> f64 {
        let remainder = self.remainder.unwrap_or(0.0) - other.remainder.unwrap_or(0.0);
        let imaginary = self.imaginary.zip(other.imaginary).map(|(a, b)| a - b);
        Self { value: self.value - other.value + remainder, imaginary, remainder: None }.size()
    }
}

impl fmt::Display for Element {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.imaginary, self.remainder) {
            (Some(imaginary), _) => write!(f, "{:?}{imaginary:+?}j", self.value),
            (_, Some(remainder)) => write!(f, "{}", self.value as i128 + remainder as i128),
            // A value of a narrower type is shown with no more digits than it has.
            _ if f64::from(self.value as f32) == self.value => write!(f, "{:?}", self.value as f32),
            _ => write!(f, "{:?}", self.value),
        }
    }
}

/// The element that is furthest past its tolerance.
pub struct Worst {
    pub tensor: String,
    pub index: Vec<u64>,
    pub ours: Element,
    pub baseline: Element,
    excess: f64,
}

pub struct Tally {
    pub tolerance: Tolerance,
    pub elements: u64,
    pub differing: u64,
    pub worst: Option<Worst>,
    /// The least that would pass with the other tolerance as it is. Infinite if none would.
    pub needed_atol: f64,
    pub needed_rtol: f64,
    /// By name.
    tensors: BTreeMap<String, Sizes>,
}

/// How large one tensor of the baseline is, and how far ours is from it.
#[derive(Default)]
struct Sizes {
    /// Of its finite elements.
    largest: f64,
    has_nan: bool,
    /// Sums over the elements that are finite on both sides.
    squares: f64,
    squared_errors: f64,
}

/// Why a job that saved only zeros would not be caught.
pub enum Blind<'a> {
    /// The tolerance is wider than every number of this tensor.
    ToTensor(&'a str),
    /// The baseline has nothing but zeros itself.
    ToFile,
}

/// How many numbers are summed side by side, which lets the compiler use vector instructions.
const LANES: usize = 8;

/// Reduces `term` of every pair with `combine`, in no fixed order.
fn reduce(piece: &Piece, term: impl Fn(f64, f64) -> f64, combine: impl Fn(f64, f64) -> f64) -> f64 {
    let (ours, our_rest) = piece.ours.values.as_chunks::<LANES>();
    let (baseline, baselines_rest) = piece.baseline.values.as_chunks::<LANES>();
    let mut lanes = [0.0; LANES];
    for (ours, baseline) in ours.iter().zip(baseline) {
        for lane in 0..LANES {
            lanes[lane] = combine(lanes[lane], term(ours[lane], baseline[lane]));
        }
    }
    let rest = our_rest.iter().zip(baselines_rest).map(|(&a, &b)| term(a, b));
    lanes.into_iter().chain(rest).fold(0.0, combine)
}

fn larger(a: f64, b: f64) -> f64 {
    if a > b { a } else { b }
}

impl Tolerance {
    fn allowed(self, size: f64) -> f64 {
        self.atol + self.rtol * size
    }

    /// Moves one element of a piece just past the tolerance, if it has one that is finite.
    pub(super) fn move_one_past(self, piece: &mut Piece) -> bool {
        let baseline = |place| Element::of(&piece.baseline, place);
        let Some(place) = (0..piece.ours.values.len()).find(|&it| baseline(it).is_finite()) else {
            return false;
        };
        let element = baseline(place);
        let moved = element.value + self.allowed(element.size()) * 1.001;
        piece.ours.values[place] = moved.next_up();
        if let Some(remainder) = element.remainder {
            piece.ours.remainders[place] = remainder;
        }
        true
    }
}

impl Tally {
    pub(super) fn new(tolerance: Tolerance) -> Self {
        Self {
            tolerance,
            elements: 0,
            differing: 0,
            worst: None,
            needed_atol: 0.0,
            needed_rtol: 0.0,
            tensors: BTreeMap::new(),
        }
    }

    /// `||ours - baseline|| / ||baseline||` of one tensor, unless its baseline is all zeros.
    pub fn relative_l2_error(&self, tensor: &str) -> Option<f64> {
        let sizes = self.tensors.get(tensor)?;
        Some((sizes.squared_errors / sizes.squares).sqrt()).filter(|error| error.is_finite())
    }

    /// Whether `tolerance` would let zeros pass. Each tensor is judged alone, so that large token
    /// ids cannot cover for small gradients. One that is all zeros in the baseline hides nothing.
    pub fn blind_to_zeros(&self, tolerance: Tolerance) -> Option<Blind<'_>> {
        let mut with_numbers = self
            .tensors
            .iter()
            .filter(|(_, sizes)| sizes.largest > 0.0 || sizes.has_nan)
            .peekable();
        if with_numbers.peek().is_none() {
            return Some(Blind::ToFile);
        }
        let hidden = with_numbers.find(|(_, it)| it.largest <= tolerance.allowed(it.largest));
        hidden.map(|(name, _)| Blind::ToTensor(name))
    }

    /// Whether a piece is real, finite and close throughout. It has no branches, so that the
    /// compiler can judge several elements at once.
    fn is_plainly_close(&self, piece: &Piece) -> bool {
        let pairs = piece.ours.values.iter().zip(&piece.baseline.values);
        let is_close =
            |(a, b): (&f64, &f64)| (a - b).abs() - self.tolerance.allowed(b.abs()) <= 0.0;
        piece.ours.imaginary.is_empty()
            && piece.ours.remainders.is_empty()
            && pairs.fold(true, |all, pair| all & is_close(pair))
    }

    pub(super) fn add(&mut self, tensor: &str, piece: &Piece) {
        self.elements += piece.ours.values.len() as u64;
        let is_plainly_close = self.is_plainly_close(piece);
        let sizes = self.tensors.entry(tensor.into()).or_default();
        if is_plainly_close {
            sizes.largest = sizes.largest.max(reduce(piece, |_, baseline| baseline.abs(), larger));
            sizes.squares += reduce(piece, |_, baseline| baseline * baseline, f64::add);
            sizes.squared_errors += reduce(piece, |a, b| (a - b) * (a - b), f64::add);
            return;
        }
        let Tolerance { rtol, atol } = self.tolerance;
        for place in 0..piece.ours.values.len() {
            let ours = Element::of(&piece.ours, place);
            let baseline = Element::of(&piece.baseline, place);
            let size = baseline.size();
            if baseline.is_finite() {
                sizes.largest = sizes.largest.max(size);
            }
            sizes.has_nan |= size.is_nan();
            let mut excess = f64::INFINITY;
            if ours.is_finite() && baseline.is_finite() {
                let distance = ours.distance_to(baseline);
                sizes.squares += size * size;
                sizes.squared_errors += distance * distance;
                excess = distance - self.tolerance.allowed(size);
                if excess <= 0.0 {
                    continue;
                }
                self.needed_atol = self.needed_atol.max(distance - rtol * size);
                self.needed_rtol = self.needed_rtol.max((distance - atol) / size);
            } else if ours.is_same_as(baseline) {
                continue;
            } else {
                self.needed_atol = f64::INFINITY;
                self.needed_rtol = f64::INFINITY;
            }
            self.differing += 1;
            if self.worst.as_ref().is_none_or(|worst| excess > worst.excess) {
                let index = piece.index_of(place);
                self.worst = Some(Worst { tensor: tensor.into(), index, ours, baseline, excess });
            }
        }
    }
}
