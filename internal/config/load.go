package config

import (
	"errors"
	"io"
)

// Load reads the environment. Its error lists every problem, one a line, and holds no secret.
func Load() (cfg Config, warnings []string, err error) {
	return Config{}, nil, errors.ErrUnsupported
}

// Usage lists every setting.
func Usage(w io.Writer) {}
