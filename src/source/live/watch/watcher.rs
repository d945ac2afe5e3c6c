//! The thread that finds files and offers them. It goes on looking while the inbox is full.

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::time::sleep_until;

use super::events::{Changes, Events, Signal};
use super::ledger::{Ledger, Mark, Stamp};
use super::lock::Turn;
use super::receipt::Acknowledger;
use super::tree::{Found, Tree};
use super::waiting::Waiting;
use super::{AfterAck, RETRY, WatchConfig, WatchedFile, dispose, key_of, shown};
use crate::base::error::{Result, error};
use crate::source::live::SampleInbox;
use crate::source::media::{FileCounts, FileVerdict};
use crate::source::{Record, RecordContent};
use crate::tensor::SenderLink;

/// The least time between two lines of the log that count the files that are no samples.
const CENSUS_PAUSE: Duration = Duration::from_secs(60);

pub struct Watcher {
    config: WatchConfig,
    tree: Tree,
    ledger: Arc<Ledger>,
    acknowledger: Arc<Acknowledger>,
    turn: Arc<Turn>,
    events: Events,
    waiting: Waiting,
    is_first_scan: bool,
    /// Whether notifications may have been missed, also those about new folders.
    has_gap: bool,
    unreadable: HashSet<PathBuf>,
    /// Files that went missing when a subfolder became unreadable, and so may lie in it.
    spared: HashSet<Stamp>,
    /// The count of the files that are no samples as the log last had it, and when it may have the next.
    other_files: (Option<String>, Instant),
}

impl Watcher {
    pub fn new(config: WatchConfig, tree: Tree, ledger: Arc<Ledger>, turn: Arc<Turn>) -> Result<Self> {
        Ok(Self {
            acknowledger: Acknowledger::open(&tree, ledger.clone())?,
            events: Events::default(),
            waiting: Waiting::new(config.settle),
            is_first_scan: true,
            has_gap: true,
            unreadable: HashSet::new(),
            spared: HashSet::new(),
            other_files: (None, Instant::now()),
            turn,
            config,
            tree,
            ledger,
        })
    }

    pub async fn run(mut self, inbox: &Arc<SampleInbox>) -> Result<()> {
        let mut next_scan = Instant::now();
        while !inbox.is_closed() {
            self.read_news();
            for _ in 0..std::mem::take(&mut self.waiting.overwritten) {
                inbox.count_dropped();
            }
            if self.has_gap || Instant::now() >= next_scan {
                let took = self.scan_with_retries(inbox).await?;
                // A huge folder must leave time to offer its files.
                next_scan = Instant::now() + self.config.rescan.max(3 * took);
            }
            let due = self.waiting.next_due();
            let turn = async {
                // Even a sleep that is over may cost a tick of the timer.
                if let Some(due) = due.filter(|&due| due > Instant::now()) {
                    sleep_until(due.into()).await;
                }
                inbox.reserve(0).await
            };
            tokio::select! {
                Ok(slot) = turn, if due.is_some() => {
                    if let Some((key, stamp)) = self.next_sample() {
                        tracing::debug!("{} is complete", shown(&key));
                        _ = slot.fill(|| self.record(key, stamp, inbox));
                    }
                }
                () = self.events.arrived() => {}
                () = sleep_until(next_scan.into()) => {}
                () = inbox.closed() => {}
            }
        }
        Ok(())
    }

    fn next_sample(&mut self) -> Option<(PathBuf, Stamp)> {
        let (key, stamp) = self.waiting.take(&self.tree.root)?;
        if self.tree.filter.judge_file(&self.tree.root.join(&key)) == FileVerdict::Other {
            self.ledger.mark(stamp, Mark::NoSample);
            return None;
        }
        Some((key, stamp))
    }

    fn read_news(&mut self) {
        let news = self.events.take();
        self.has_gap |= news.has_gap;
        let mut all: Vec<_> = news.changes.into_iter().collect();
        all.sort_unstable_by_key(|(_, (order, _))| *order);
        for (key, (_, changes)) in all {
            match self.tree.root.join(&key).metadata() {
                Ok(found) if found.is_dir() => self.events.catch_up(),
                Ok(_) => {}
                Err(_) => self.waiting.remove(&key),
            }
            let image = |found| {
                if let Found::Image(key, file) = found { Some((Stamp::new(&key, &file), key)) } else { None }
            };
            let mut new: Vec<_> = self.tree.walk(&key).filter_map(image).collect();
            new.sort_unstable_by(|a, b| a.1.as_os_str().cmp(b.1.as_os_str()));
            // Of what happens to a folder, only a rename says anything about its files.
            let within = Changes { last: Signal::Renamed, ..Changes::default() };
            let within = (changes.last == Signal::Renamed).then_some(within);
            for (stamp, image) in new {
                match self.ledger.get(stamp) {
                    None => {
                        self.waiting.see(&image, stamp, if image == key { Some(changes) } else { within })
                    }
                    // It was offered ahead of its notification, in the place of the version before it.
                    Some(Mark::Offered) if image == key => self.waiting.overwritten += changes.renames,
                    Some(_) => {}
                }
            }
        }
    }

    /// Gives the time that the scan took.
    async fn scan_with_retries(&mut self, inbox: &SampleInbox) -> Result<Duration> {
        let (mut outage, folder) = (None, self.config.path.display().to_string());
        loop {
            if self.tree.after != AfterAck::Keep && !self.turn.wait(&self.tree.root, inbox).await {
                return Ok(Duration::ZERO);
            }
            let start = Instant::now();
            let Err(cause) = self.scan(inbox) else {
                outage.inspect(|_| tracing::info!("the folder {folder} is back"));
                return Ok(start.elapsed());
            };
            self.has_gap = true;
            let since = outage.get_or_insert_with(|| {
                tracing::warn!("waiting for the folder {folder}: {cause}");
                start
            });
            if since.elapsed() >= self.config.retry_for {
                return Err(error!(Source, "the folder {folder} can no longer be read: {cause}")
                    .with_help("check that it is still there and mounted, or raise `source.retry_for`"));
            }
            if tokio::time::timeout(RETRY, inbox.closed()).await.is_ok() {
                return Ok(Duration::ZERO);
            }
        }
    }

    fn scan(&mut self, inbox: &SampleInbox) -> io::Result<()> {
        if (self.tree.is_replaced()? | std::mem::take(&mut self.has_gap)) && self.config.notify {
            self.events.subscribe(&self.tree.root, &self.tree.filter);
            self.waiting.expect_no_closes();
        }
        let (mut present, mut unreadable, mut new) = (HashSet::new(), HashSet::new(), Vec::new());
        let mut census = FileCounts::default();
        for found in self.tree.walk(Path::new("")).take_while(|_| !inbox.is_closed()) {
            let (key, file) = match found {
                Found::Image(key, file) => (key, file),
                // Later ones belong to work that is under way.
                Found::Aside(path) if self.is_first_scan => match dispose::recover(&self.tree.root, &path) {
                    Some(image) => image,
                    None => continue,
                },
                Found::Aside(_) => continue,
                Found::Other(key) => {
                    census.add(&key, FileVerdict::Other);
                    continue;
                }
                Found::TooManyLinks(error) => {
                    inbox.fail(error);
                    break;
                }
                Found::Unreadable(path, cause) => {
                    if !self.unreadable.contains(&path) {
                        tracing::warn!("{} is left out until it can be read: {cause}", shown(&path));
                    }
                    unreadable.insert(path);
                    continue;
                }
            };
            let stamp = Stamp::new(&key, &file);
            present.insert(stamp);
            match self.ledger.get(stamp) {
                None => new.push((key, stamp)),
                Some(Mark::NoSample) => _ = census.add(&key, FileVerdict::Other),
                Some(_) => {}
            }
        }
        new.sort_unstable_by(|a, b| a.0.as_os_str().cmp(b.0.as_os_str()));
        new.iter().for_each(|(key, stamp)| self.waiting.see(key, *stamp, None));
        if std::mem::take(&mut self.is_first_scan) {
            self.waiting.line_up();
            // The notes at the start have counted these.
            self.other_files.0 = census.others();
            tracing::info!("watching {}, where {} file(s) wait", self.config.path.display(), new.len());
        }
        // A walk that was cut short says nothing about what is gone.
        self.has_gap = self.tree.is_replaced()?;
        if !self.has_gap && !inbox.is_closed() {
            self.forget_the_absent(&present, unreadable);
            self.log_other_files(census.others());
        }
        Ok(())
    }

    fn log_other_files(&mut self, counts: Option<String>) {
        let (logged, not_before) = &self.other_files;
        if let Some(counts) = counts
            && logged.as_ref() != Some(&counts)
            && Instant::now() >= *not_before
        {
            tracing::info!("other files in {}, which are no samples: {counts}", self.config.path.display());
            self.other_files = (Some(counts), Instant::now() + CENSUS_PAUSE);
        }
    }

    fn forget_the_absent(&mut self, present: &HashSet<Stamp>, unreadable: HashSet<PathBuf>) {
        self.waiting.retain(|stamp| present.contains(&stamp));
        let mut ledger = self.ledger.0.lock();
        if unreadable.is_empty() {
            self.spared.clear();
        } else if !unreadable.is_subset(&self.unreadable) {
            self.spared.extend(ledger.keys().filter(|stamp| !present.contains(stamp)));
        }
        self.unreadable = unreadable;
        // An empty folder may be a mount point whose files will be back.
        if !present.is_empty() {
            ledger.retain(|stamp, _| present.contains(stamp) || self.spared.contains(stamp));
        }
    }

    fn label(&self, key: &Path) -> Result<i64> {
        let (mut parts, classes) = (key.iter(), &self.config.classes);
        let (Some(folder), Some(_), false) = (parts.next(), parts.next(), classes.is_empty()) else {
            return Ok(-1);
        };
        classes.iter().position(|class| folder == class.as_str()).map(|label| label as i64).ok_or_else(|| {
            error!(Sample, "its folder `{}` is not in `source.classes`", shown(folder.as_ref()))
                .with_help("add it to `classes`, or move it away")
        })
    }

    fn record(&self, key: PathBuf, stamp: Stamp, inbox: &Arc<SampleInbox>) -> Record {
        let (label, name) = (self.label(&key), key_of(&key));
        let mut extras = SenderLink::default();
        if label.is_err() {
            extras
                .origin
                .insert("label".into(), key.iter().next().map(|folder| key_of(folder.as_ref())).into());
        }
        let arrival = Arc::new(WatchedFile {
            root: self.tree.root.clone(),
            device: self.tree.device(),
            key,
            stamp,
            ledger: self.ledger.clone(),
            renames: self.events.renames.clone(),
            inbox: Arc::downgrade(inbox),
            retry_for: self.config.retry_for,
            is_withdrawn: false.into(),
        });
        extras.receipt = Some(self.acknowledger.receipt(arrival.clone(), self.turn.lock()));
        let (record, extras) = (Record::new(name, Ok(RecordContent::File(arrival))), Some(Arc::new(extras)));
        Record { extras, ..record }.with_label(label)
    }
}
