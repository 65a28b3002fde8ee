// An HTTP server with a large cache, whose handler allocates. It prints its address, and /quit ends it.
package main

import (
	"fmt"
	"net"
	"net/http"
	"os"
)

type entry struct {
	next *entry
	text [24]byte
}

var cache []*entry

//go:noinline
func render() []byte {
	return make([]byte, 8<<20)
}

//go:noinline
func servePage(writer http.ResponseWriter, _ *http.Request) {
	if _, err := writer.Write(render()[:64]); err != nil {
		panic(err)
	}
}

func main() {
	cache = make([]*entry, 20000)
	for i := 0; i < 2000000; i++ {
		cache[i%len(cache)] = &entry{next: cache[i%len(cache)]}
	}
	// Later pages then reuse memory that has been touched.
	for i := 0; i < 30; i++ {
		for page, at := render(), 0; at < len(page); at += 4096 {
			page[at] = 1
		}
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		panic(err)
	}
	http.HandleFunc("/", servePage)
	http.HandleFunc("/quit", func(http.ResponseWriter, *http.Request) { os.Exit(0) })
	fmt.Println(listener.Addr())
	panic(http.Serve(listener, nil))
}
