// After its first line, no goroutine of it ever changes state.
package main

// #include <stdio.h>
// #include <unistd.h>
// static void stay(void) { usleep(100000); puts("ready"); fflush(stdout); for (;;) pause(); }
import "C"

func inC() { C.stay() }

func main() {
	go inC()
	select {}
}
