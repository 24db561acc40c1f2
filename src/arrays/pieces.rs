//! Pairs the elements of two tensors of one shape, in pieces of a bounded size.
//!
//! A piece is a box: a range on each axis. If both files have the same memory order, it is one run
//! of bytes in each. If not, it is long on the first axes and on the last, so that both files are
//! still read in long runs.

use std::io;
use std::ops::ControlFlow;
use std::os::unix::fs::FileExt;

use super::Tensor;
use super::dtype::Numbers;

/// In elements. The first fits in a CPU's cache.
const PIECE: u64 = 1 << 14;
const PIECE_FOR_TWO_ORDERS: u64 = 1 << 20;

#[derive(Default)]
pub struct Piece {
    pub ours: Numbers,
    pub baseline: Numbers,
    origin: Vec<u64>,
    extent: Vec<u64>,
    /// The axes, from the one whose index changes fastest among these elements.
    axes: Vec<usize>,
}

impl Piece {
    /// The index in the whole tensor of the element at this place.
    pub fn index_of(&self, place: usize) -> Vec<u64> {
        let mut index = self.origin.clone();
        let mut rest = place as u64;
        for &axis in &self.axes {
            index[axis] += rest % self.extent[axis];
            rest /= self.extent[axis];
        }
        index
    }
}

fn axes_of(tensor: &Tensor) -> Vec<usize> {
    let mut axes: Vec<_> = (0..tensor.shape.len()).collect();
    if !tensor.is_fortran_order {
        axes.reverse();
    }
    axes
}

/// How many elements lie between neighbours on each axis, in a box that is stored in this order.
fn strides(extent: &[u64], axes: &[usize]) -> Vec<u64> {
    let mut strides = vec![0; extent.len()];
    let mut stride = 1;
    for &axis in axes {
        strides[axis] = stride;
        stride *= extent[axis];
    }
    strides
}

/// Doubles a box along each order's fastest axis that it does not yet fill, until it is large enough.
fn piece_extent(shape: &[u64], orders: [&[usize]; 2]) -> Vec<u64> {
    let wanted = if orders[0] == orders[1] { PIECE } else { PIECE_FOR_TWO_ORDERS };
    let mut extent = vec![1; shape.len()];
    for axes in orders.iter().cycle() {
        let unfilled = axes.iter().find(|&&axis| extent[axis] < shape[axis]);
        match unfilled {
            Some(&axis) if extent.iter().product::<u64>() < wanted => {
                extent[axis] = shape[axis].min(2 * extent[axis]);
            }
            _ => break,
        }
    }
    extent
}

/// Moves `index` on by `step`, as an odometer turns. It returns false after the last.
fn advance(index: &mut [u64], step: impl Fn(usize) -> u64, end: &[u64], axes: &[usize]) -> bool {
    for &axis in axes {
        index[axis] += step(axis);
        if index[axis] < end[axis] {
            return true;
        }
        index[axis] = 0;
    }
    false
}

/// Reads a piece's bytes in the tensor's own memory order, and makes them little-endian.
fn read(tensor: &Tensor, piece: &Piece, bytes: &mut Vec<u8>) -> io::Result<()> {
    let size = tensor.dtype.size() as u64;
    let axes = axes_of(tensor);
    let strides = strides(&tensor.shape, &axes);
    let filled = axes.iter().take_while(|&&axis| piece.extent[axis] == tensor.shape[axis]).count();
    let (within_run, between_runs) = axes.split_at(axes.len().min(filled + 1));
    let run: u64 = within_run.iter().map(|&axis| piece.extent[axis]).product();
    bytes.resize((size * piece.extent.iter().product::<u64>()) as usize, 0);
    let mut index = vec![0; axes.len()];
    for run in bytes.chunks_mut((run * size) as usize) {
        let first: u64 = axes.iter().map(|&it| (piece.origin[it] + index[it]) * strides[it]).sum();
        tensor.file.read_exact_at(run, tensor.offset + first * size)?;
        advance(&mut index, |_| 1, &piece.extent, between_runs);
    }
    if tensor.is_big_endian {
        tensor.dtype.swap_byte_order(bytes);
    }
    Ok(())
}

/// The same elements in the piece's order, from the order of `axes`.
fn reordered(bytes: &[u8], size: usize, axes: &[usize], piece: &Piece) -> Vec<u8> {
    let strides = strides(&piece.extent, axes);
    let mut reordered = Vec::with_capacity(bytes.len());
    let mut index = vec![0; axes.len()];
    loop {
        let place: u64 = index.iter().zip(&strides).map(|(at, stride)| at * stride).sum();
        reordered.extend_from_slice(&bytes[place as usize * size..][..size]);
        if !advance(&mut index, |_| 1, &piece.extent, &piece.axes) {
            return reordered;
        }
    }
}

pub fn for_each(
    ours: &Tensor,
    baseline: &Tensor,
    mut visit: impl FnMut(&mut Piece) -> ControlFlow<()>,
) -> io::Result<ControlFlow<()>> {
    let shape = &ours.shape;
    if shape.contains(&0) {
        return Ok(ControlFlow::Continue(()));
    }
    let baselines_axes = axes_of(baseline);
    let mut piece = Piece { origin: vec![0; shape.len()], axes: axes_of(ours), ..Piece::default() };
    let step = piece_extent(shape, [&piece.axes, &baselines_axes]);
    let mut bytes = Vec::new();
    loop {
        piece.extent =
            (0..shape.len()).map(|it| step[it].min(shape[it] - piece.origin[it])).collect();
        read(ours, &piece, &mut bytes)?;
        ours.dtype.decode(&bytes, &mut piece.ours);
        read(baseline, &piece, &mut bytes)?;
        if baselines_axes != piece.axes {
            bytes = reordered(&bytes, baseline.dtype.size(), &baselines_axes, &piece);
        }
        baseline.dtype.decode(&bytes, &mut piece.baseline);
        if visit(&mut piece).is_break() {
            return Ok(ControlFlow::Break(()));
        }
        if !advance(&mut piece.origin, |axis| step[axis], shape, &piece.axes) {
            return Ok(ControlFlow::Continue(()));
        }
    }
}
