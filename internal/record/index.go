package record

import (
	"strings"
	"time"
)

// Index is pattern with %Y, %m and %d replaced by t's date in UTC.
func Index(pattern string, t time.Time) string {
	if !strings.Contains(pattern, "%") {
		return pattern
	}
	var buffer [16]byte
	date := t.UTC().AppendFormat(buffer[:0], time.DateOnly)
	name := make([]byte, 0, 128)
	for len(pattern) > 0 {
		switch {
		case strings.HasPrefix(pattern, "%Y"):
			name, pattern = append(name, date[:len(date)-6]...), pattern[2:]
		case strings.HasPrefix(pattern, "%m"):
			name, pattern = append(name, date[len(date)-5:len(date)-3]...), pattern[2:]
		case strings.HasPrefix(pattern, "%d"):
			name, pattern = append(name, date[len(date)-2:]...), pattern[2:]
		default:
			name, pattern = append(name, pattern[0]), pattern[1:]
		}
	}
	return string(name)
}
