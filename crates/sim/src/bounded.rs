//! A map that keeps memory level by dropping its oldest entries.

use std::collections::{HashMap, VecDeque};
use std::hash::Hash;

pub(crate) struct Bounded<K, V> {
    entries: HashMap<K, V>,
    /// Keys with their weights, oldest first.
    order: VecDeque<(K, usize)>,
    weight: usize,
    capacity: usize,
}

impl<K: Clone + Eq + Hash, V> Bounded<K, V> {
    pub fn new(capacity: usize) -> Self {
        Self { entries: HashMap::new(), order: VecDeque::new(), weight: 0, capacity }
    }

    pub fn get(&self, key: &K) -> Option<&V> {
        self.entries.get(key)
    }

    pub fn get_mut(&mut self, key: &K) -> Option<&mut V> {
        self.entries.get_mut(key)
    }

    /// A replaced entry keeps its age and weight. The newest entry stays, however heavy.
    pub fn insert(&mut self, key: K, value: V, weight: usize) {
        if self.entries.insert(key.clone(), value).is_none() {
            self.order.push_back((key, weight));
            self.weight += weight;
        }
        while self.weight > self.capacity && self.order.len() > 1 {
            if let Some((oldest, weight)) = self.order.pop_front() {
                self.entries.remove(&oldest);
                self.weight -= weight;
            }
        }
    }

    pub fn remove_where(&mut self, unwanted: impl Fn(&K) -> bool) {
        self.entries.retain(|key, _| !unwanted(key));
        self.order.retain(|(key, _)| !unwanted(key));
        self.weight = self.order.iter().map(|(_, weight)| weight).sum();
    }

    /// Oldest first.
    pub fn values(&self) -> impl Iterator<Item = &V> {
        self.order.iter().filter_map(|(key, _)| self.entries.get(key))
    }
}

#[cfg(test)]
mod tests {
    use super::Bounded;

    #[test]
    fn the_oldest_entries_make_room() {
        let mut map = Bounded::new(10);
        (0..100).for_each(|key| map.insert(key, key, 4));
        assert_eq!(map.values().collect::<Vec<_>>(), [&98, &99]);
        map.remove_where(|key| *key == 99);
        map.insert(7, 7, 6);
        assert_eq!(map.values().collect::<Vec<_>>(), [&98, &7]);
    }
}
