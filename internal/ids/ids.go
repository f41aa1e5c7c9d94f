// Package ids holds the identifiers that nodes exchange.
package ids

import (
	"cmp"
	"crypto/rand"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"strconv"
	"strings"
)

// Node names one incarnation of a node. It is new at every start, and never zero.
type Node uint64

// NewNode returns a random incarnation.
func NewNode() Node {
	var b [8]byte
	_, _ = rand.Read(b[:]) // documented never to fail
	return Node(binary.LittleEndian.Uint64(b[:]) | 1)
}

// ParseNode reverses Node.String.
func ParseNode(s string) (Node, error) {
	n, err := strconv.ParseUint(s, 16, 64)
	return Node(n), err
}

// String returns 16 hexadecimal digits, which are safe in a subject or a key.
func (n Node) String() string { return string(n.appendText(make([]byte, 0, 16))) }

func (n Node) appendText(dst []byte) []byte {
	return hex.AppendEncode(dst, binary.BigEndian.AppendUint64(make([]byte, 0, 8), uint64(n)))
}

// ID names an actor, an object or a task for good: the incarnation that made
// it, and a number which that incarnation uses once.
type ID struct {
	Node Node
	Seq  uint64
}

// IsZero reports whether id names nothing.
func (id ID) IsZero() bool { return id == ID{} }

// Compare orders IDs by node, and then by age.
func (id ID) Compare(other ID) int {
	return cmp.Or(cmp.Compare(id.Node, other.Node), cmp.Compare(id.Seq, other.Seq))
}

// Parse reverses ID.String.
func Parse(s string) (ID, error) {
	node, seq, _ := strings.Cut(strings.TrimSpace(s), "-")
	n, nodeErr := ParseNode(node)
	i, seqErr := strconv.ParseUint(seq, 10, 64)
	if nodeErr != nil || seqErr != nil {
		return ID{}, fmt.Errorf("%.80q is not an ID, such as %v", s, ID{0x5f3a9c0d71e2b845, 12})
	}
	return ID{n, i}, nil
}

func (id ID) String() string {
	return string(strconv.AppendUint(append(id.Node.appendText(make([]byte, 0, 40)), '-'), id.Seq, 10))
}
