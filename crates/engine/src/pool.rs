//! Threads for one task's hosts. As many compute as there are cores; one that waits makes room for another.

use std::any::Any;
use std::cell::RefCell;
use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use callsheet_connection::while_blocked;
use parking_lot::{Condvar, Mutex};

/// Templates, includes and roles all recurse. Only the pages that are touched cost memory.
pub const STACK_BYTES: usize = 64 << 20;
/// Below this much work, waking a second thread costs more than it saves.
const MIN_PARALLEL_WORK: Duration = Duration::from_micros(200);

pub(crate) struct Pool {
    workers: Arc<Workers>,
}

struct Workers {
    cores: usize,
    queue: Mutex<Queue>,
    has_work: Condvar,
}

#[derive(Default)]
struct Queue {
    waiting: VecDeque<Arc<JobSet>>,
    idle: usize,
    closed: bool,
}

/// The jobs of one `map`.
struct JobSet {
    workers: Arc<Workers>,
    job: Box<dyn Fn(usize) + Send + Sync>,
    count: usize,
    limit: usize,
    next: AtomicUsize,
    /// Threads that have joined and are not waiting.
    computing: AtomicUsize,
    joined: Mutex<usize>,
    all_left: Condvar,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

thread_local! {
    static CURRENT: RefCell<Option<Arc<JobSet>>> = const { RefCell::new(None) };
}

/// Runs something that waits rather than computes, while another thread takes this one's core.
pub fn blocking<T>(wait: impl FnOnce() -> T) -> T {
    let Some(jobs) = CURRENT.take() else { return wait() };
    jobs.computing.fetch_sub(1, Relaxed);
    jobs.add_worker();
    let value = wait();
    jobs.computing.fetch_add(1, Relaxed);
    CURRENT.set(Some(jobs));
    value
}

impl Pool {
    pub fn new() -> Self {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        Self { workers: Arc::new(Workers { cores, queue: Mutex::default(), has_work: Condvar::new() }) }
    }

    /// Runs `job` for each number below `count`, starting them in order, at most `limit` at once.
    pub fn map<T: Send + 'static>(
        &self,
        count: usize,
        limit: usize,
        job: impl Fn(usize) -> T + Send + Sync + 'static,
    ) -> Vec<T> {
        if count == 1 || limit == 1 {
            return (0..count).map(job).collect();
        }
        let slots: Arc<[Mutex<Option<T>>]> = (0..count).map(|_| Mutex::new(None)).collect();
        let filled = slots.clone();
        let jobs = Arc::new(JobSet {
            workers: self.workers.clone(),
            job: Box::new(move |index| *filled[index].lock() = Some(job(index))),
            count,
            limit,
            next: AtomicUsize::new(0),
            computing: AtomicUsize::new(1),
            joined: Mutex::new(1),
            all_left: Condvar::new(),
            panic: Mutex::new(None),
        });
        jobs.work(true);
        jobs.all_left.wait_while(&mut jobs.joined.lock(), |joined| *joined > 0);
        if let Some(panic) = jobs.panic.lock().take() {
            resume_unwind(panic);
        }
        slots.iter().filter_map(|slot| slot.lock().take()).collect()
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.workers.queue.lock().closed = true;
        self.workers.has_work.notify_all();
    }
}

impl JobSet {
    fn add_worker(self: &Arc<Self>) {
        if self.computing.load(Relaxed) >= self.workers.cores || self.next.load(Relaxed) >= self.count {
            return;
        }
        let mut joined = self.joined.lock();
        if *joined < self.limit && self.workers.call(self) {
            *joined += 1;
            self.computing.fetch_add(1, Relaxed);
        }
    }

    /// The thread that asked for the jobs stays to its end, so that no job is left over.
    fn work(self: &Arc<Self>, owner: bool) {
        let outer = CURRENT.replace(Some(self.clone()));
        let began = Instant::now();
        let mut shared = !owner;
        while owner || self.computing.load(Relaxed) <= self.workers.cores + 1 {
            let index = self.next.fetch_add(1, Relaxed);
            if index >= self.count {
                break;
            }
            shared = shared || began.elapsed() > MIN_PARALLEL_WORK;
            if shared {
                self.add_worker();
            }
            if let Err(panic) = catch_unwind(AssertUnwindSafe(|| (self.job)(index))) {
                *self.panic.lock() = Some(panic);
                self.next.store(self.count, Relaxed);
            }
        }
        CURRENT.set(outer);
        self.computing.fetch_sub(1, Relaxed);
        let mut joined = self.joined.lock();
        *joined -= 1;
        if *joined == 0 {
            self.all_left.notify_all();
        }
        drop(joined);
        self.add_worker();
    }
}

impl Workers {
    /// Sends a thread to the jobs; false if none can be had.
    fn call(self: &Arc<Self>, jobs: &Arc<JobSet>) -> bool {
        let mut queue = self.queue.lock();
        if queue.idle <= queue.waiting.len() {
            let workers = self.clone();
            if std::thread::Builder::new().stack_size(STACK_BYTES).spawn(move || workers.serve()).is_err() {
                return false;
            }
            queue.idle += 1;
        }
        queue.waiting.push_back(jobs.clone());
        self.has_work.notify_one();
        true
    }

    fn serve(&self) {
        let mut queue = self.queue.lock();
        while !queue.closed {
            let Some(jobs) = queue.waiting.pop_front() else {
                while_blocked(|| self.has_work.wait(&mut queue));
                continue;
            };
            queue.idle -= 1;
            parking_lot::MutexGuard::unlocked(&mut queue, move || jobs.work(false));
            queue.idle += 1;
        }
    }
}

/// Lets so many through at once.
pub(crate) struct Semaphore {
    free: Mutex<usize>,
    freed: Condvar,
}

impl Semaphore {
    pub fn new(width: usize) -> Self {
        Self { free: Mutex::new(width), freed: Condvar::new() }
    }

    pub fn pass<T>(&self, through: impl FnOnce() -> T) -> T {
        let mut free = self.free.lock();
        while *free == 0 {
            while_blocked(|| self.freed.wait(&mut free));
        }
        *free -= 1;
        drop(free);
        let value = through();
        *self.free.lock() += 1;
        self.freed.notify_one();
        value
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;

    use super::*;

    #[test]
    fn jobs_that_wait_all_run_at_once() {
        let barrier = Barrier::new(40);
        let squares = Pool::new().map(40, 40, move |n| {
            blocking(|| barrier.wait());
            n * n
        });
        assert_eq!(squares, (0..40).map(|n| n * n).collect::<Vec<_>>());
    }

    #[test]
    fn the_limit_holds() {
        let inside = AtomicUsize::new(0);
        let seen = Pool::new().map(200, 3, move |_| {
            let now = inside.fetch_add(1, Relaxed) + 1;
            blocking(std::thread::yield_now);
            inside.fetch_sub(1, Relaxed);
            now
        });
        assert_eq!(seen.len(), 200);
        assert!(seen.iter().all(|now| *now <= 3));
    }
}
