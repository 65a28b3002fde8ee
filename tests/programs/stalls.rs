// stalls CAUSE LINK...: as stalls.c, with the standard library's ways to wait.
use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::mpsc::channel;
use std::sync::{Arc, Condvar, Mutex, RwLock};
use std::thread;
use std::time::{Duration, Instant};

const REQUESTS: usize = 2000;
const SLOW_REQUEST: usize = 1234;
const STALL: Duration = Duration::from_millis(150);

static REQUEST: AtomicUsize = AtomicUsize::new(0);
static SLEEPS: AtomicBool = AtomicBool::new(false);

type Stage = Box<dyn FnMut() + Send>;

#[inline(never)]
fn planted() {
    let start = Instant::now();
    if SLEEPS.load(Ordering::Relaxed) {
        thread::sleep(STALL);
    }
    while start.elapsed() < STALL {
        for _ in 0..20000 {
            REQUEST.load(Ordering::SeqCst);
        }
    }
}

// Has a thread do `serve` for each call of what this returns. `serve` says when the caller may go on.
fn behind_channel(mut serve: impl FnMut(&dyn Fn()) + Send + 'static) -> impl FnMut() + Send {
    let ((ask, asked), (answer, answered)) = (channel(), channel());
    thread::spawn(move || asked.iter().for_each(|()| serve(&|| answer.send(()).unwrap())));
    move || {
        ask.send(()).unwrap();
        answered.recv().unwrap()
    }
}

#[inline(never)]
fn touch_ledger(mutex: &Mutex<u64>) {
    *mutex.lock().unwrap() += 1;
}

#[inline(never)]
fn hold_ledger(mutex: &Mutex<u64>, answer: &dyn Fn(), next: &mut Stage) {
    let guard = mutex.lock().unwrap();
    answer();
    next();
    drop(guard);
    REQUEST.load(Ordering::SeqCst);
}

fn link(kind: &str, mut next: Stage) -> Stage {
    match kind {
        "channel" => Box::new(behind_channel(move |answer| {
            next();
            answer()
        })),
        "mutex" => {
            let mutex = Arc::new(Mutex::new(0));
            let held = mutex.clone();
            let mut ask = behind_channel(move |answer| hold_ledger(&held, answer, &mut next));
            Box::new(move || {
                ask();
                touch_ledger(&mutex)
            })
        }
        "rwlock" => {
            let lock = Arc::new(RwLock::new(0));
            let held = lock.clone();
            let mut ask = behind_channel(move |answer| {
                let _guard = held.read().unwrap();
                answer();
                next()
            });
            Box::new(move || {
                ask();
                *lock.write().unwrap() += 1
            })
        }
        "condition" => {
            let done = Arc::new((Mutex::new(false), Condvar::new()));
            let own = done.clone();
            let mut ask = behind_channel(move |answer| {
                answer();
                next();
                *own.0.lock().unwrap() = true;
                own.1.notify_one()
            });
            Box::new(move || {
                ask();
                *done.1.wait_while(done.0.lock().unwrap(), |done| !*done).unwrap() = false
            })
        }
        "join" => Box::new(move || thread::scope(|scope| scope.spawn(&mut next).join().unwrap())),
        _ => {
            let (mut near, mut far) = UnixStream::pair().unwrap();
            thread::spawn(move || {
                while far.read_exact(&mut [0]).is_ok() {
                    next();
                    far.write_all(&[0]).unwrap()
                }
            });
            Box::new(move || near.write_all(&[0]).and_then(|()| near.read_exact(&mut [0])).unwrap())
        }
    }
}

#[inline(never)]
fn decoy(mutex: &Mutex<()>) {
    loop {
        let _guard = mutex.lock().unwrap();
        thread::sleep(2 * STALL);
    }
}

#[inline(never)]
fn handle_request(first: &mut Stage, request: usize) {
    REQUEST.store(request, Ordering::SeqCst);
    first();
    REQUEST.load(Ordering::SeqCst);
}

fn main() {
    let arguments: Vec<String> = std::env::args().collect();
    SLEEPS.store(arguments[1] == "sleeping", Ordering::Relaxed);
    let work: Stage = Box::new(|| {
        if REQUEST.load(Ordering::SeqCst) == SLOW_REQUEST {
            planted()
        }
    });
    let mut first = arguments[2..].iter().rev().fold(work, |next, kind| link(kind, next));
    let mutex = Arc::new(Mutex::new(()));
    for mutex in [mutex.clone(), mutex] {
        thread::spawn(move || decoy(&mutex));
    }
    (0..REQUESTS).for_each(|request| handle_request(&mut first, request));
    println!("done");
}
