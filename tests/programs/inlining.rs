// "broad ROUNDS" runs much of the standard library's inlined code. Otherwise it has one hot line, in an inlined function.
use std::collections::{BTreeMap, BTreeSet, BinaryHeap, HashMap, VecDeque};
use std::hint::black_box;

#[inline(always)]
fn stir(mut x: u64) -> u64 {
    for _ in 0..20 {
        x = (x ^ 0x5851f42d4c957f2d) / (x >> 40 | 3) ^ x << 30; // hot
    }
    x
}

#[inline(never)]
fn work(numbers: &mut [u64]) {
    for number in numbers {
        *number = stir(*number);
    }
}

#[inline(never)]
fn broad(mut seed: u64) -> usize {
    let mut words: Vec<String> = (0..200)
        .map(|_| {
            seed = seed.wrapping_mul(6364136223846793005).wrapping_add(1);
            format!("{:x} {}", seed >> 50, seed >> 44)
        })
        .collect();
    let mut ordered: BTreeMap<String, Vec<u64>> = BTreeMap::new();
    let mut hashed: HashMap<u64, usize> = HashMap::new();
    for word in &words {
        let number: u64 = word.split(' ').last().unwrap().parse().unwrap();
        ordered.entry(word.replace('a', "b")).or_default().push(number);
        *hashed.entry(number).or_default() += 1;
    }
    let mut numbers: Vec<u64> = hashed.keys().copied().collect();
    let mut set: BTreeSet<u64> = numbers.iter().copied().collect();
    let mut heap: BinaryHeap<u64> = numbers.iter().map(|number| number * 3).collect();
    let queue: VecDeque<u64> = std::iter::from_fn(|| heap.pop()).collect();
    numbers.sort_unstable();
    words.sort();
    numbers.iter().filter(|number| set.remove(number)).count()
        + words.iter().filter(|word| ordered.remove(*word).is_some()).count()
        + queue.len()
}

fn main() {
    if let Some(rounds) = std::env::args().nth(2) {
        println!("{}", (0..rounds.parse().unwrap()).map(broad).sum::<usize>());
        return;
    }
    let mut numbers = vec![7; 1000];
    for _ in 0..1000 {
        work(black_box(&mut numbers));
    }
    println!("{}", numbers[0]);
}
