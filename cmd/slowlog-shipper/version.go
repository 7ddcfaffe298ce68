package main

import "runtime/debug"

// release is set by the linker: -X main.release=v1.2.3.
var release string

// version is the release, or else what the go command recorded: a tag, or a pseudo-version
// that ends in the commit.
func version() string {
	if release != "" {
		return release
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "devel"
}
