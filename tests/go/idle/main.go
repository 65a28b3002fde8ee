// After its first line, no goroutine of it ever changes state.
package main

// #include <stdio.h>
// #include <unistd.h>
// static void stay(void) { puts("ready"); fflush(stdout); for (;;) pause(); }
import "C"

import (
	"bytes"
	"runtime"
)

// Waits until some goroutine is parked for this reason.
func awaitState(state string) {
	stacks := make([]byte, 1<<16)
	for !bytes.Contains(stacks[:runtime.Stack(stacks, true)], []byte("["+state)) {
		runtime.Gosched()
	}
}

func inC() {
	awaitState("select (no cases)")
	C.stay()
}

func main() {
	go inC()
	select {}
}
