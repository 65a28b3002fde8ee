function planted(count) {
  let x = 1;
  for (let i = 0; i < count; i++) x = (Math.imul(x, 31) + i) | 0;
  return x;
}

function nap() {
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 50);
}

function outer() {
  let sum = 0;
  for (let i = 0; i < 20; i++) sum += planted(2e7);
  nap();
  return sum;
}

console.log(outer());
