// One goroutine waits once on each of Go's kinds of lock, and the first releases it 50 ms later.
package main

import (
	"runtime"
	"strings"
	"sync"
	"time"
)

var (
	plain  sync.Mutex
	shared sync.RWMutex
	group  sync.WaitGroup
)

//go:noinline
func waiter(c chan int) {
	plain.Lock()
	shared.RLock()
	<-c
	group.Done()
}

func isParked(place string) bool {
	buffer := make([]byte, 1<<16)
	for _, stack := range strings.Split(string(buffer[:runtime.Stack(buffer, true)]), "\n\n") {
		if strings.Contains(stack, "main.waiter(") && strings.Contains(stack, place) {
			return !strings.Contains(stack, "[runn")
		}
	}
	return false
}

func main() {
	c := make(chan int)
	group.Add(1)
	plain.Lock()
	shared.Lock()
	go waiter(c)
	places := []string{".(*Mutex).Lock(", ".(*RWMutex).RLock(", "[chan receive"}
	for i, release := range []func(){plain.Unlock, shared.Unlock, func() { c <- 1 }} {
		for !isParked(places[i]) {
			time.Sleep(time.Millisecond)
		}
		time.Sleep(51 * time.Millisecond)
		release()
	}
	group.Wait()
}
