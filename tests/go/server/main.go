// An HTTP server on loopback, kept busy by its own clients, which check every answer. It stops when its input ends.
package main

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"runtime"
	"runtime/pprof"
	"strconv"
	"sync"
	"sync/atomic"
)

var stop, failures, requests int32

//go:noinline
func mix(x int) int { return x*31 + 7 }

//go:noinline
func compute(n int) int {
	for i := 0; i < 3000; i++ {
		n = mix(n)
	}
	return n
}

func answer(w http.ResponseWriter, r *http.Request) {
	n, _ := strconv.Atoi(r.URL.RawQuery)
	fmt.Fprint(w, compute(n))
}

func client(address string, group *sync.WaitGroup) {
	defer group.Done()
	for n := 0; atomic.LoadInt32(&stop) == 0; n++ {
		var body []byte
		response, err := http.Get(fmt.Sprintf("http://%s/?%d", address, n))
		if err == nil {
			body, err = io.ReadAll(response.Body)
			response.Body.Close()
		}
		if err != nil || string(body) != strconv.Itoa(compute(n)) {
			atomic.AddInt32(&failures, 1)
		}
		if atomic.AddInt32(&requests, 1)%50 == 0 {
			runtime.GC()
		}
	}
}

// It is nearly always waiting to resume from a signal's preemption, at any of its instructions.
func cruncher(group *sync.WaitGroup) {
	defer group.Done()
	for want := compute(1); atomic.LoadInt32(&stop) == 0; {
		if compute(1) != want {
			atomic.AddInt32(&failures, 1)
		}
	}
}

func sleeper(never chan int) { <-never }

func main() {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		panic(err)
	}
	http.DefaultTransport.(*http.Transport).MaxIdleConnsPerHost = 8
	go http.Serve(listener, http.HandlerFunc(answer))
	var group sync.WaitGroup
	for i := 0; i < 3; i++ {
		group.Add(2)
		go client(listener.Addr().String(), &group)
		go cruncher(&group)
	}
	pprof.Do(context.Background(), pprof.Labels("role", "idle"), func(context.Context) { go sleeper(make(chan int)) })
	fmt.Println("ready")
	io.Copy(io.Discard, os.Stdin)
	atomic.StoreInt32(&stop, 1)
	group.Wait()
	if failures == 0 && requests > 0 {
		fmt.Println("ok")
	}
}
