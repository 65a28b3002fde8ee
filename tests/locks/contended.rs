// Rust's own mutex is a bare futex.
use std::sync::Mutex;
use std::{thread, time::Duration};

static COUNTER: Mutex<u32> = Mutex::new(0);

#[inline(never)]
fn add() {
    *COUNTER.lock().unwrap() += 1;
}

fn main() {
    let guard = COUNTER.lock().unwrap();
    let other = thread::spawn(add);
    thread::sleep(Duration::from_millis(200));
    drop(guard);
    other.join().unwrap();
}
