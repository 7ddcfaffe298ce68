package queue

import (
	"syscall"

	"go.etcd.io/bbolt"
)

// releasePages unmaps what has been read of the file, now and then. Each page is read once,
// and a backlog would otherwise pass through the process's resident memory and stay there.
func (q *Queue) releasePages(tx *bbolt.Tx) {
	if q.mappedBytes > 2<<20 {
		q.mappedBytes = 0
		_, _, _ = syscall.Syscall(syscall.SYS_MADVISE, tx.DB().Info().Data, uintptr(tx.Size()), syscall.MADV_DONTNEED)
	}
}
