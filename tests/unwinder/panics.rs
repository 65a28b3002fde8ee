// Prints what panics leave behind them.
use std::backtrace::Backtrace;
use std::panic::{catch_unwind, resume_unwind, set_hook};

struct Guard(u32);

impl Drop for Guard {
    fn drop(&mut self) {
        print!("~{}/{} ", self.0, std::thread::panicking());
    }
}

#[inline(never)]
fn descend(depth: u32) {
    let _guard = Guard(depth);
    if depth == 0 {
        std::panic::panic_any(7);
    }
    descend(depth - 1);
}

fn main() {
    set_hook(Box::new(|_| print!("{} ", Backtrace::force_capture().to_string().matches("descend").count())));
    let error = catch_unwind(|| resume_unwind(catch_unwind(|| descend(2)).unwrap_err())).unwrap_err();
    println!("{:?} {}", error.downcast_ref::<i32>(), std::thread::spawn(|| descend(1)).join().is_err());
}
