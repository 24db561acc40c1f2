//! The median of times or of measurements.

use std::cmp::Ordering;

pub trait Number: Copy {
    fn order(&self, other: &Self) -> Ordering;
    fn halfway_to(self, other: Self) -> Self;
}

impl Number for u64 {
    fn order(&self, other: &Self) -> Ordering {
        self.cmp(other)
    }

    fn halfway_to(self, other: Self) -> Self {
        self.midpoint(other)
    }
}

impl Number for f64 {
    fn order(&self, other: &Self) -> Ordering {
        self.total_cmp(other)
    }

    fn halfway_to(self, other: Self) -> Self {
        self.midpoint(other)
    }
}

/// It reorders `values`. Of an even number of them, it is halfway between the middle two.
pub fn median<T: Number>(values: &mut [T]) -> Option<T> {
    let count = values.len();
    if count == 0 {
        return None;
    }
    let (below, &mut middle, _) = values.select_nth_unstable_by(count / 2, T::order);
    if count.is_multiple_of(2) {
        return Some(below.iter().copied().max_by(T::order)?.halfway_to(middle));
    }
    Some(middle)
}
