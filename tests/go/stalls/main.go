// stalls CAUSE LINK...: as programs/stalls.c, with Go's ways to wait.
package main

import (
	"context"
	"fmt"
	"io"
	"math/rand"
	"net"
	"os"
	"os/exec"
	"runtime"
	"sync"
	"time"
)

const (
	requests    = 2000
	slowRequest = 1234
	stall       = 150 * time.Millisecond
)

type node struct{ next [15]*node }

var (
	cause   = os.Args[1]
	request int
	live    []*node
	garbage []byte
	sum     int
)

func must(err error) {
	if err != nil {
		panic(err)
	}
}

//go:noinline
func add(number int) {
	sum += number
}

//go:noinline
func planted() {
	switch start := time.Now(); cause {
	case "sleeping":
		time.Sleep(stall)
	case "deadline":
		deadline, cancel := context.WithTimeout(context.Background(), stall)
		defer cancel()
		<-deadline.Done()
	case "child":
		must(exec.Command(os.Args[0], "sleeping").Run())
	case "calls":
		for i := 0; i < 8000000; i++ {
			add(i)
		}
	case "collection":
		for time.Since(start) < stall {
			runtime.GC()
		}
	case "pause":
		// This stops the world for as long as it takes to describe every goroutine.
		for time.Since(start) < stall {
			runtime.Stack(garbage, true)
		}
	default:
		for time.Since(start) < stall {
			for i := 0; i < 100000; i++ {
				sum += i
			}
		}
	}
}

// Has a goroutine do serve for each call of what this returns. serve says when the caller may go on.
func behindChannel(serve func(answer func())) func() {
	asked, answered := make(chan bool), make(chan bool)
	go func() {
		for range asked {
			serve(func() { answered <- true })
		}
	}()
	return func() {
		asked <- true
		<-answered
	}
}

func behindLock(held, wanted sync.Locker, next func()) func() {
	ask := behindChannel(func(answer func()) {
		held.Lock()
		answer()
		next()
		held.Unlock()
	})
	return func() {
		ask()
		wanted.Lock()
		defer wanted.Unlock()
	}
}

func behindStreams(askReader io.Reader, askWriter io.Writer, answerReader io.Reader, answerWriter io.Writer,
	next func()) func() {
	pass := func(transfer func([]byte) (int, error)) {
		_, err := transfer([]byte{0})
		must(err)
	}
	go func() {
		for {
			pass(askReader.Read)
			next()
			pass(answerWriter.Write)
		}
	}()
	return func() {
		pass(askWriter.Write)
		pass(answerReader.Read)
	}
}

func behindCondition(next func()) func() {
	changed, isDone := sync.NewCond(new(sync.Mutex)), false
	ask := behindChannel(func(answer func()) {
		answer()
		next()
		changed.L.Lock()
		isDone = true
		changed.L.Unlock()
		changed.Signal()
	})
	return func() {
		ask()
		changed.L.Lock()
		for !isDone {
			changed.Wait()
		}
		isDone = false
		changed.L.Unlock()
	}
}

func link(kind string, next func()) func() {
	switch kind {
	case "channel":
		return behindChannel(func(answer func()) { next(); answer() })
	case "select":
		return func() {
			done := make(chan bool)
			go func() { next(); close(done) }()
			select {
			case <-done:
			case <-time.After(time.Minute):
			}
		}
	case "group":
		return func() {
			var group sync.WaitGroup
			group.Add(1)
			go func() { next(); group.Done() }()
			group.Wait()
		}
	case "mutex":
		mutex := new(sync.Mutex)
		return behindLock(mutex, mutex, next)
	case "rwlock":
		lock := new(sync.RWMutex)
		return behindLock(lock.RLocker(), lock, next)
	case "condition":
		return behindCondition(next)
	case "pipe":
		askReader, askWriter, err := os.Pipe()
		must(err)
		answerReader, answerWriter, err := os.Pipe()
		must(err)
		return behindStreams(askReader, askWriter, answerReader, answerWriter, next)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(err)
	near, err := net.Dial("tcp", listener.Addr().String())
	must(err)
	far, err := listener.Accept()
	must(err)
	return behindStreams(far, near, near, far, next)
}

//go:noinline
func decoy(mutex *sync.Mutex) {
	for {
		mutex.Lock()
		time.Sleep(2 * stall)
		mutex.Unlock()
	}
}

//go:noinline
func handleRequest(first func()) {
	first()
}

func main() {
	for i := 0; cause == "collection" && i < 100000; i++ {
		live = append(live, new(node))
		for j := range live[i].next {
			live[i].next[j] = live[rand.Intn(i+1)]
		}
	}
	for i := 0; cause == "pause" && i < 2000; i++ {
		go func() { select {} }()
	}
	garbage = make([]byte, 1<<20)
	first := func() {
		if request == slowRequest {
			planted()
		}
	}
	for i := len(os.Args) - 1; i > 1; i-- {
		first = link(os.Args[i], first)
	}
	mutex := new(sync.Mutex)
	go decoy(mutex)
	go decoy(mutex)
	for request = 0; request < requests; request++ {
		handleRequest(first)
	}
	fmt.Println("done")
}
