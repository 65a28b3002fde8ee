// Runs the plugin that is its argument.
package main

import (
	"os"
	"plugin"
)

func main() {
	loaded, err := plugin.Open(os.Args[1])
	if err != nil {
		panic(err)
	}
	run, _ := loaded.Lookup("Run")
	run.(func())()
}
