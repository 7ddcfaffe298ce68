package testserver

import (
	"errors"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
)

// SumMetric sums, in a page of Prometheus text, the series of name whose lines hold each of labels.
func SumMetric(page, name string, labels ...string) float64 {
	var sum float64
	for line := range strings.Lines(page) {
		named := strings.HasPrefix(line, name+"{") || strings.HasPrefix(line, name+" ")
		if named && !slices.ContainsFunc(labels, func(label string) bool { return !strings.Contains(line, label) }) {
			value, _ := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndexByte(line, ' '):]), 64)
			sum += value
		}
	}
	return sum
}

// GetPage fetches one of a daemon's routes. Any status but 200 is an error.
func GetPage(listen, path string) (string, error) {
	response, err := http.Get("http://" + listen + path)
	if err != nil {
		return "", err
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = errors.New(response.Status)
	}
	return string(body), err
}
