//! The order in which CPython's hash table holds integers.

use callsheet_value::Value;

const NEIGHBOURS: usize = 9;

#[derive(Clone, Copy, PartialEq)]
enum Slot {
    Empty,
    Removed,
    Holds(i64),
}

pub(super) struct IntegerSet {
    slots: Vec<Slot>,
    /// Slots that are not empty.
    filled: usize,
    length: usize,
}

impl IntegerSet {
    fn sized(more_than: usize) -> Self {
        Self { slots: vec![Slot::Empty; (more_than + 1).next_power_of_two().max(8)], filled: 0, length: 0 }
    }

    fn with(mut self, numbers: impl Iterator<Item = i64>) -> Self {
        numbers.for_each(|number| self.add(number));
        self
    }

    pub(super) fn of(items: &[Value]) -> Option<Self> {
        items
            .iter()
            .all(|item| item.as_int().is_some())
            .then(|| Self::sized(0).with(items.iter().filter_map(Value::as_int)))
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = i64> {
        self.slots.iter().filter_map(|slot| if let Slot::Holds(number) = slot { Some(*number) } else { None })
    }

    /// The slot that holds it, or else the one that would.
    fn find(&self, number: i64) -> Result<usize, usize> {
        let hash = Some(number % ((1 << 61) - 1)).filter(|hash| *hash != -1).unwrap_or(-2) as usize;
        let mask = self.slots.len() - 1;
        let (mut start, mut perturbation, mut reusable) = (hash & mask, hash, None);
        loop {
            for index in start..=if start + NEIGHBOURS <= mask { start + NEIGHBOURS } else { start } {
                match self.slots[index] {
                    Slot::Empty => return Err(reusable.unwrap_or(index)),
                    Slot::Holds(held) if held == number => return Ok(index),
                    Slot::Removed => reusable = Some(index),
                    Slot::Holds(_) => {}
                }
            }
            perturbation >>= 5;
            start = start.wrapping_mul(5).wrapping_add(1).wrapping_add(perturbation) & mask;
        }
    }

    fn is_crowded(&self, more: usize) -> bool {
        (self.filled + more) * 5 >= (self.slots.len() - 1) * 3
    }

    fn add(&mut self, number: i64) {
        let Err(index) = self.find(number) else { return };
        self.filled += usize::from(std::mem::replace(&mut self.slots[index], Slot::Holds(number)) == Slot::Empty);
        self.length += 1;
        if self.is_crowded(0) {
            *self = Self::sized(self.length * if self.length > 50_000 { 2 } else { 4 }).with(self.iter());
        }
    }

    fn remove(&mut self, number: i64) -> bool {
        let found = self.find(number).map(|index| self.slots[index] = Slot::Removed).is_ok();
        self.length -= usize::from(found);
        found
    }

    fn merged(mut self, other: Self) -> Self {
        if self.is_crowded(other.length) {
            self = Self::sized((self.length + other.length) * 2).with(self.iter());
        }
        if self.filled == 0 && self.slots.len() == other.slots.len() { other } else { self.with(other.iter()) }
    }

    fn copied(self) -> Self {
        Self::sized(0).merged(self)
    }

    pub(super) fn union(self, other: Self) -> Self {
        self.copied().merged(other)
    }

    pub(super) fn intersection(self, other: Self) -> Self {
        let (larger, smaller) = if other.length > self.length { (other, self) } else { (self, other) };
        Self::sized(0).with(smaller.iter().filter(|number| larger.find(*number).is_ok()))
    }

    pub(super) fn difference(self, other: Self) -> Self {
        if self.length / 4 <= other.length {
            return Self::sized(0).with(self.iter().filter(|number| other.find(*number).is_err()));
        }
        let mut result = self.copied();
        other.iter().for_each(|number| _ = result.remove(number));
        result
    }

    pub(super) fn symmetric_difference(self, other: Self) -> Self {
        let mut result = other.copied();
        for number in self.iter() {
            if !result.remove(number) {
                result.add(number);
            }
        }
        result
    }
}
