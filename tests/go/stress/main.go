// Everything at once that moves a goroutine, its stack or its thread. It prints what must not change.
package main

import (
	"bytes"
	"fmt"
	"os/exec"
	"reflect"
	"runtime"
	"runtime/pprof"
	"sync"
	"sync/atomic"
	"time"
)

const workers, rounds = 8, 300

type node struct {
	next  *node
	value [6]int
}

//go:noinline
func leaf(x int) int { return x*31 + 7 }

//go:noinline
func descend(n int, head *node) int {
	if n == 0 {
		return head.value[0]
	}
	return descend(n-1, &node{head, [6]int{leaf(n)}}) + 1
}

// A dense switch becomes a jump table.
//
//go:noinline
func choose(n int) int {
	switch n % 10 {
	case 0:
		return 3
	case 1:
		return leaf(n)
	case 2:
		return n * 5
	case 3:
		return n >> 1
	case 4:
		return 11
	case 5:
		return n ^ 9
	case 6:
		return -n
	case 7:
		return n + 2
	case 8:
		return n * n
	}
	return 0
}

// Its loop begins at its first byte.
//
//go:noinline
func await(flag *int32) {
	for atomic.LoadInt32(flag) == 0 {
	}
}

//go:noinline
func load(p *int) int { return *p }

//go:noinline
func survive(n int) (result int) {
	defer func() {
		if recover() != nil {
			result = 1
		}
	}()
	for i := 0; i < 2; i++ {
		defer leaf(i)
	}
	if n%2 == 0 {
		return load(nil)
	}
	return 100 / (n % 3)
}

//go:noinline
func quit(done chan int) {
	defer close(done)
	runtime.Goexit()
}

//go:noinline
func callers() string {
	pcs := make([]uintptr, 2)
	frame, _ := runtime.CallersFrames(pcs[:runtime.Callers(2, pcs)]).Next()
	return frame.Function
}

//go:noinline
func work(id int, sums []int, group *sync.WaitGroup) {
	defer group.Done()
	if id%4 == 0 {
		// It never unlocks, so its thread ends with it.
		runtime.LockOSThread()
	}
	for i := 0; i < rounds; i++ {
		done := make(chan int)
		go quit(done)
		sums[id] += descend(i*5%700, &node{}) + choose(i) + survive(i) + len(callers()) + <-done
		sums[id] += int(reflect.ValueOf(leaf).Call([]reflect.Value{reflect.ValueOf(i)})[0].Int())
		for j := 0; j < 2000; j++ {
			sums[id] ^= choose(j)
		}
	}
}

func main() {
	var profile bytes.Buffer
	if err := pprof.StartCPUProfile(&profile); err != nil {
		panic(err)
	}
	var group sync.WaitGroup
	var stop int32
	sums, stopped := make([]int, workers), make(chan bool)
	group.Add(workers)
	for id := range sums {
		go work(id, sums, &group)
	}
	go func() { await(&stop); stopped <- true }()
	for i := 0; i < 20; i++ {
		runtime.GC()
		time.Sleep(time.Millisecond)
	}
	output, err := exec.Command("echo", "child").Output()
	group.Wait()
	atomic.StoreInt32(&stop, 1)
	<-stopped
	pprof.StopCPUProfile()
	fmt.Println(sums, string(output), err)
}
