// Package simulation holds tests alone. They run the real poller, cursor, records, queue and loops
// in virtual time, between a model of Redis and a model of a sink, under seeded schedules of faults.
// A checker that shares no code with the pipeline then accounts for every entry.
package simulation
