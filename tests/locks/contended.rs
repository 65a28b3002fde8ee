// Rust's own mutex is a bare futex.
use std::sync::Mutex;
use std::{fs, thread};

static COUNTER: Mutex<u32> = Mutex::new(0);

#[inline(never)]
fn add() {
    *COUNTER.lock().unwrap() += 1;
}

// Whether some thread is asleep in a system call whose first argument lies within the mutex.
fn has_sleeper() -> bool {
    let start = &COUNTER as *const _ as usize;
    fs::read_dir("/proc/self/task").unwrap().any(|task| {
        let text = fs::read_to_string(task.unwrap().path().join("syscall")).unwrap_or_default();
        let argument = text.split(' ').nth(1).and_then(|word| usize::from_str_radix(&word[2..], 16).ok());
        argument.map_or(false, |address| address.wrapping_sub(start) < std::mem::size_of_val(&COUNTER))
    })
}

fn main() {
    let guard = COUNTER.lock().unwrap();
    let other = thread::spawn(add);
    while !has_sleeper() {
        thread::yield_now();
    }
    drop(guard);
    other.join().unwrap();
}
