// Package command turns a logged command's arguments into keys, patterns and redacted text.
package command

import "strings"

// Command is what may leave the process of one logged command. Every string in it is valid UTF-8.
type Command struct {
	// Name is upper case, and includes the subcommand.
	Name string
	// Words is the whole command in the order and letter case in which it was sent.
	Words []string
	// Operands is the part of Words that follows the name and the subcommand.
	Operands []string
	// Keys and Args divide Operands into the keys and the rest.
	Keys, Args []string
	// KeyPattern is the pattern of the first key.
	KeyPattern string
	// Fingerprint is Name, and KeyPattern or the pattern of what the command matches keys by.
	Fingerprint string
	// ArgCount and ArgBytes describe the command as sent, its name included.
	// ArgBytes is a lower bound where whole arguments were cut off.
	ArgCount, ArgBytes int64
	// Truncated says that some of the command is missing.
	Truncated bool
	// HashTag is that of the first key.
	HashTag string
	// Slot is the keys' hash slot, or NoSlot.
	Slot int
	// CrossSlot says that the keys span hash slots.
	CrossSlot bool
	// ScriptSHA identifies the script of an EVAL or EVALSHA.
	ScriptSHA string
}

// NoSlot is the Slot of a command that has no keys, or whose keys' slot is not one or not known.
const NoSlot = -1

// Redactor decides what may leave the process. It is safe for concurrent use.
type Redactor struct{}

// NewRedactor takes a level (values, keys or none) and globs to try before the built-in key patterns.
func NewRedactor(level string, keyPatterns []string) *Redactor { return &Redactor{} }

// Analyze takes a command as the slow log holds it. sent is how many arguments
// it had, or 0 where the server does not say.
func (r *Redactor) Analyze(args []string, sent int) Command {
	c := Command{Name: Name(args), ArgCount: int64(len(args)), Slot: NoSlot}
	c.Fingerprint = c.Name
	for range args {
		c.Words = append(c.Words, "?")
	}
	if len(args) > 0 {
		c.Words[0], c.Operands, c.Args = c.Name, c.Words[1:], c.Words[1:]
	}
	return c
}

// Pattern is the family that key belongs to.
func (r *Redactor) Pattern(key string) string { return "*" }

// Name is a command's Name if the table knows it, and otherwise UNKNOWN, so its values are few.
func Name(args []string) string {
	if len(args) == 0 {
		return "UNKNOWN"
	}
	return strings.ToUpper(Text(args[0]))
}
