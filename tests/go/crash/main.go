// Dies in the way that its argument names, in instructions that probes displace.
package main

import "os"

//go:noinline
func load(p *int) int { return *p }

//go:noinline
func store(p *int) int { *p = load(new(int)); return 1 }

//go:noinline
func divide(a, b int) int { return a / b }

//go:noinline
func index(list []int, i int) int { return list[i] }

//go:noinline
func fail(way string) int {
	defer load(new(int))
	switch way {
	case "load":
		return load(nil)
	case "store":
		return store(nil)
	case "divide":
		return divide(1, 0)
	case "index":
		return index(nil, 3)
	}
	panic(way)
}

func main() { os.Exit(fail(os.Args[1])) }
