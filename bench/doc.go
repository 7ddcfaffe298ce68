// Package bench holds the benchmarks behind `make bench`. Each drives the built binary against real servers,
// fails if an entry is unaccounted for, and adds a row to a table. A missed target is a row, not a failure.
// They read /proc, so they need Linux.
package bench
