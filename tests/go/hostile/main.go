// Makes its argument a label and its own name, and passes it to a function that collects.
package main

import (
	"context"
	"os"
	"runtime"
	"runtime/pprof"
)

//go:noinline
func carry(text string) string {
	runtime.GC()
	return text
}

func main() {
	text := os.Args[1]
	os.WriteFile("/proc/self/comm", []byte(text), 0)
	pprof.Do(context.Background(), pprof.Labels(text, text), func(context.Context) { carry(text) })
}
