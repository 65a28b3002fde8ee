// Uses each of Go's kinds of lock many times without a rival, and then has one Lock sleep as often as it prints.
package main

import (
	"fmt"
	"regexp"
	"runtime"
	"runtime/debug"
	"sync"
	"sync/atomic"
)

var (
	alone, fought sync.Mutex
	shared        sync.RWMutex
	group         sync.WaitGroup
	once          sync.Once
	won           int32
	parked        = regexp.MustCompile(`\[(semacquire|sync.Mutex.Lock)[^\n]*\n(.+\n)*main.rival`)
)

func withoutRivals() {
	var stats runtime.MemStats
	buffered := make(chan int, 1)
	for i := 0; i < 200; i++ {
		runtime.ReadMemStats(&stats)
		alone.Lock()
		alone.Unlock()
		shared.RLock()
		shared.RUnlock()
		shared.Lock()
		shared.Unlock()
		group.Add(1)
		group.Done()
		group.Wait()
		once.Do(func() {})
		buffered <- i
		<-buffered
	}
}

//go:noinline
func rival() {
	fought.Lock()
	atomic.StoreInt32(&won, 1)
}

func await(event func() bool) {
	for !event() {
		runtime.Gosched()
	}
}

func hasWon() bool { return atomic.LoadInt32(&won) != 0 }

func isParked() bool {
	stacks := make([]byte, 1<<16)
	return parked.Match(stacks[:runtime.Stack(stacks, true)])
}

func main() {
	debug.SetGCPercent(-1)
	runtime.GOMAXPROCS(1)
	withoutRivals()

	fought.Lock()
	go func() { rival(); fought.Unlock() }()
	await(isParked)
	// The rival is woken, but does not run before the lock is taken again unless this is preempted.
	fought.Unlock()
	fought.Lock()
	if hasWon() {
		fmt.Println(1)
		return
	}
	await(isParked)
	fought.Unlock()
	await(hasWon)
	fmt.Println(2)
}
