// "broad ROUNDS" runs much of the library. "frames" prints what the runtime says of the addresses on its input.
// Otherwise it has one hot line, in an inlined function.
package main

import (
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"runtime"
	_ "runtime/pprof"
	"sort"
	"strconv"
	_ "unsafe"
)

func stir(x uint64) uint64 {
	return ((x^0x5851f42d4c957f2d)/(x>>40|3)/(x>>61|3)/(x>>62|1) ^ x<<30) * x // hot
}

//go:noinline
func leaf(x uint64) uint64 {
	return x + 1
}

func byWayOf(x uint64) uint64 {
	return leaf(x^x>>7) * 3
}

//go:noinline
func work(x uint64) uint64 {
	for i := 0; i < 20000; i++ {
		x = stir(x)
	}
	return byWayOf(x)
}

func broad(seed int) int {
	table := map[string]interface{}{}
	var words []string
	for i := 0; i < 40; i++ {
		seed = seed*1103515245 + 12345
		words = append(words, fmt.Sprintf("%x %d", seed, i))
		table[words[i]] = []interface{}{seed, float64(i) / 7, words[i]}
	}
	sort.Strings(words)
	text, _ := json.Marshal(table)
	json.Unmarshal(text, &table)
	return len(regexp.MustCompile(`[a-f]+\d{2,4} (1|2)`).FindAll(text[:400], -1))
}

//go:linkname expand runtime/pprof.runtime_expandFinalInlineFrame
func expand(stack []uintptr) []uintptr

func printFrames() {
	var address uintptr
	for _, err := fmt.Scan(&address); err == nil; _, err = fmt.Scan(&address) {
		// The runtime takes these for return addresses.
		var all []runtime.Frame
		frames := runtime.CallersFrames(expand([]uintptr{address + 1}))
		for more := true; more; {
			var frame runtime.Frame
			frame, more = frames.Next()
			all = append(all, frame)
		}
		json.NewEncoder(os.Stdout).Encode(all)
	}
}

func main() {
	if len(os.Args) == 2 {
		printFrames()
		return
	}
	sum, rounds := uint64(7), 1000
	if len(os.Args) == 3 {
		rounds, _ = strconv.Atoi(os.Args[2])
	}
	for i := 0; i < rounds; i++ {
		if len(os.Args) == 3 {
			sum += uint64(broad(i))
		} else {
			sum = work(sum)
		}
	}
	fmt.Println(sum)
}
