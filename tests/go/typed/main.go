// Functions with every kind of parameter and result, and one that moves between stacks and threads while it runs.
package main

import (
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync"
)

type point struct {
	x float64
	n int32
}

type cart struct{ total int }

//go:noinline
func scalars(a int8, b uint16, c int, d float32, e bool, f float64) int {
	if e {
		return int(a) + int(b) + c + int(float64(d)+f)
	}
	return 0
}

//go:noinline
func texts(name string, items []int, empty string) (string, error) {
	return name[1:] + empty, errors.New(fmt.Sprint(len(items)))
}

//go:noinline
func crowded(p point, grid [3]int, _ int, a, b, c, d, e, f int, last string) (sum int, ratio float64) {
	defer func() { sum++ }()
	return grid[2] + a + b + c + d + e + f + len(last), p.x
}

//go:noinline
func (c *cart) add(price int) bool {
	c.total += price
	return true
}

//go:noinline
func grow(n int) int {
	if n == 0 {
		runtime.Gosched()
		return 0
	}
	return grow(n-1) + 1
}

//go:noinline
func job(id int, kind string) int { return grow(id*7%500) + len(kind) }

func main() {
	fmt.Println(scalars(-1, 65535, -5000000000, 0.1, true, 2.5))
	fmt.Println(texts("a\x00b", make([]int, 3, 9), ""))
	texts(strings.Repeat("x", 5000), nil, "")
	fmt.Println(crowded(point{1.5, 2}, [3]int{3, 4, 5}, 6, 7, 8, 9, 10, 11, 12, "last"))
	fmt.Println(new(cart).add(13))

	var group sync.WaitGroup
	for id := 0; id < 2000; id++ {
		group.Add(1)
		go func(id int) {
			defer group.Done()
			job(id, []string{"even", "odd"}[id%2])
		}(id)
	}
	group.Wait()
}
