// Rust's convention is its own, and changes between releases.

// Hides a value from the optimiser. The standard library has this only from Rust 1.66 on.
#[inline(always)]
fn black_box<T>(value: T) -> T {
    unsafe { std::arch::asm!("/* {0} */", in(reg) &value, options(nostack)) };
    unsafe { std::ptr::read_volatile(&*std::mem::ManuallyDrop::new(value)) }
}

#[derive(Clone, Copy)]
enum Colour {
    Red,
    Blue,
}

struct Cart {
    total: i64,
}

impl Cart {
    #[inline(never)]
    fn add(&mut self, price: i64) -> bool {
        self.total += price;
        self.total > 0
    }
}

#[inline(never)]
fn scalars(a: i8, b: u16, c: f32, d: bool, e: f64, f: Colour, g: char) -> i64 {
    black_box((a, b, c, d, e, f, g));
    a as i64 + b as i64
}

#[inline(never)]
fn after_compounds(pair: (u8, f64), a: i32, maybe: Option<u32>, unit: (), huge: u128, owned: String, b: u64, c: u64) -> f64 {
    black_box((pair, a, maybe, unit, huge, owned, b, c));
    0.5
}

#[inline(never)]
fn slices(text: &str, items: &[u32], last: i32) -> String {
    black_box((items, last));
    text.to_string()
}

#[inline(never)]
fn gives_text(text: &str) -> &str {
    &text[..2]
}

#[inline(never)]
fn swaps(mut a: i32, mut b: i32) -> i32 {
    (a, b) = (b, a);
    black_box((&a, &b));
    a - b
}

#[inline(never)]
fn large_frame(pair: (u64, u64), a: i32) -> i32 {
    let buffer = [pair.0 as u8; 100_000];
    black_box(&buffer);
    a
}

#[inline(never)]
fn ignored() -> i32 {
    black_box(7)
}

fn main() {
    let one = black_box(1);
    let colour = black_box([Colour::Red, Colour::Blue])[1];
    black_box(scalars(black_box(-1), black_box(65535), black_box(1.5), one == 1, black_box(2.5), colour, black_box('a')));
    black_box(after_compounds((1, 2.0), 3 * one, Some(4), (), 5, String::new(), black_box(6), black_box(7)));
    black_box(slices(black_box("text"), black_box(&[1, 2, 3]), 4 * one));
    black_box(gives_text(black_box("text")));
    black_box(Cart { total: 0 }.add(black_box(13)));
    black_box(swaps(one, 5 * one));
    black_box(large_frame((1, 2), 3 * one));
    ignored();
}
