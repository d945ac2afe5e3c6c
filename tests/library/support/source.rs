//! Sources in memory. Each sample's label is its index.

use std::borrow::Cow;
use std::sync::{Arc, Condvar, Mutex};

use feedmill::{IndexedSource, Result, Source};

use super::tile;

struct Scripted<F>(usize, F);

impl<F: Fn(usize) -> Result<Vec<u8>> + Send + Sync + 'static> IndexedSource for Scripted<F> {
    fn len(&self) -> usize {
        self.0
    }

    fn read(&self, index: usize) -> Result<Cow<'_, [u8]>> {
        self.1(index).map(Cow::Owned)
    }

    fn key(&self, index: usize) -> Cow<'_, str> {
        format!("sample-{index}").into()
    }

    fn label(&self, index: usize) -> i64 {
        index as i64
    }
}

pub fn scripted(len: usize, read: impl Fn(usize) -> Result<Vec<u8>> + Send + Sync + 'static) -> Source {
    Source::indexed(Scripted(len, read))
}

pub fn files(files: Vec<Vec<u8>>) -> Source {
    scripted(files.len(), move |index| Ok(files[index].clone()))
}

pub fn tiles(len: usize) -> Source {
    tiles_except(len, &[])
}

/// Tiles, of which the `bad` ones are empty files.
pub fn tiles_except(len: usize, bad: &[usize]) -> Source {
    files((0..len).map(|index| if bad.contains(&index) { Vec::new() } else { tile(index) }).collect())
}

/// Holds reads up until it is dropped.
pub struct Gate(Arc<(Mutex<Passage>, Condvar)>);

#[derive(Default)]
struct Passage {
    open: bool,
    arrived: usize,
}

impl Gate {
    /// Tiles, of which the one at `stuck` waits at the gate.
    pub fn before(stuck: usize, len: usize) -> (Self, Source) {
        let shared = Arc::new((Mutex::<Passage>::default(), Condvar::new()));
        let gate = Self(shared.clone());
        let read = move |index| {
            if index == stuck {
                let mut passage = shared.0.lock().unwrap();
                passage.arrived += 1;
                drop(shared.1.wait_while(passage, |passage| !passage.open));
            }
            Ok(tile(index))
        };
        (gate, scripted(len, read))
    }

    pub fn until_reached(&self) {
        super::until("a read reached the gate", || self.0.0.lock().unwrap().arrived > 0);
    }
}

impl Drop for Gate {
    fn drop(&mut self) {
        self.0.0.lock().unwrap().open = true;
        self.0.1.notify_all();
    }
}
