// Generic code takes a dictionary that the source does not show, and its closures do not.
package main

import "fmt"

type stack[T any] struct{ items []T }
type pair[T any] struct{ a, b T }
type counter struct{ n int }

//go:noinline
func subtract[T int | float64](a, b T) T { return a - b }

//go:noinline
func second[K comparable, V any](key K, value V, n int) V { return value }

//go:noinline
func (s *stack[T]) push(item T, n int) int {
	s.items = append(s.items, item)
	return apply(func(x, y int) int { return x - y + len(s.items) }, n)
}

//go:noinline
func (p pair[T]) pick(n int) T { return p.b }

//go:noinline
func closes[T any](item T, n int) int {
	return apply(func(x, y int) int { fmt.Sprint(item); return x * y }, n)
}

//go:noinline
func apply(f func(x, y int) int, n int) int { return f(n, 3) }

var kept *int

//go:noinline
func escapes(a, b, c int) (sum int) {
	kept = &b
	return a + b + c
}

//go:noinline
func (*counter) unnamed(a int, b string) int { return a + len(b) }

//go:noinline
func sizeless(nothing struct{}, z complex128, a int, f float64) int { return a }

func main() {
	fmt.Println(subtract(77, 5), subtract(2.5, 1.0), second("key", 8, 9))
	fmt.Println(new(stack[string]).push("item", 10), pair[int]{1, 2}.pick(4), closes(6, 7))
	fmt.Println(escapes(1, 2, 3), new(counter).unnamed(4, "five"), sizeless(struct{}{}, 1i, 6, 7.5))
}
