// Calls handle five times at once, on stacks that grow during the calls.
package main

import (
	"fmt"
	"time"
)

//go:noinline
func deep(n int) int {
	var pad [256]int
	pad[n%256] = n
	if n == 0 {
		return 0
	}
	return deep(n-1) + pad[n%256]
}

//go:noinline
func handle(id int, weight int) int {
	time.Sleep(time.Duration(id+1) * 20 * time.Millisecond)
	return deep(40) + id + weight
}

func main() {
	done := make(chan int)
	for i := 0; i < 5; i++ {
		go func(id int) { done <- handle(id, 700) }(i)
	}
	sum := 0
	for i := 0; i < 5; i++ {
		sum += <-done
	}
	fmt.Println("sum", sum)
}
