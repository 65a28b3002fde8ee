// A busy HTTP server that obeys lines on its standard input, as tests/programs/troubled.c does.
package main

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"sync"
	"time"
)

var table sync.Mutex

//go:noinline
func plantedHolder() {
	table.Lock()
	defer table.Unlock()
	time.Sleep(400 * time.Millisecond)
}

//go:noinline
func plantedForever() {
	<-make(chan int)
}

func servePage(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path == "/forever" {
		plantedForever()
	}
	table.Lock()
	defer table.Unlock()
	io.WriteString(w, "page")
}

func get(url string) {
	client := http.Client{Transport: transport}
	if answer, err := client.Get(url); err == nil {
		io.Copy(io.Discard, answer.Body)
		answer.Body.Close()
	}
}

var transport = &http.Transport{MaxIdleConnsPerHost: 8}

func main() {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		panic(err)
	}
	go http.Serve(listener, http.HandlerFunc(servePage))
	url := "http://" + listener.Addr().String()
	for i := 0; i < 3; i++ {
		go func() {
			for {
				get(url)
				time.Sleep(2 * time.Millisecond)
			}
		}()
	}
	fmt.Println(os.Getpid())
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); fmt.Println("done") {
		switch lines.Text() {
		case "hold":
			plantedHolder()
		case "forever":
			go get(url + "/forever")
		}
	}
}
