// Spends the given milliseconds in main.leaf, which only main.outer and main.(*gear).turn call.
package main

import (
	"os"
	"strconv"
	"time"
)

type gear struct{ teeth [32]int }

var sink int

//go:noinline
func leaf(n int) {
	for i := 0; i < n; i++ {
		sink += i
	}
}

//go:noinline
func (g *gear) turn() {
	leaf(20000)
	g.teeth[sink&31]++
}

//go:noinline
func outer() {
	var g gear
	g.turn()
	leaf(10000)
}

func main() {
	milliseconds, _ := strconv.Atoi(os.Args[1])
	for start := time.Now(); time.Since(start) < time.Duration(milliseconds)*time.Millisecond; {
		outer()
	}
}
