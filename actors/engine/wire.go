package engine

import (
	"github.com/troupe-go/troupe/internal/errs"
	"github.com/troupe-go/troupe/internal/run"
	"github.com/troupe-go/troupe/internal/wire"
)

// A record on a channel starts with its operation and the channel's number. The
// operations of replies are stored by durable actors, so new ones go at the end.
const (
	// From the sender.
	opOpen    byte = iota // actor ID, the route's serial, whether it will send messages again
	opMessage             // flags, seq, then what the flags name, then the argument
	opCancel              // seq
	opHangUp
	opSettled // seq: the sender has the outcomes of all before it

	// From the host.
	opOpened   // the mailbox's limit in count and bytes, and whether the actor is durable
	opResult   // seq, value; all messages before seq have started
	opParcel   // the same, for a value with refs or one that stays where it is
	opReturned // seq, an error that the method returned
	opFailed   // seq, an error of the engine's
	opCredit   // seq: it and all before it have started
	opClosed   // last seq started, last seq queued, the cause, the error from Close
)

func encodeReply(result run.Value, err error, own bool) (op byte, body []byte) {
	switch {
	case err == nil:
		return opResult, result.Data()
	case own:
		return opFailed, errs.Append(nil, err)
	}
	return opReturned, errs.Append(nil, err)
}

func decodeReply(op byte, body []byte) (run.Value, error) {
	switch op {
	case opResult:
		return run.Encoded(body), nil
	case opReturned:
		return run.Value{}, returned(errs.Decode(body))
	}
	return run.Value{}, errs.Decode(body)
}

// The flags of opMessage.
const (
	wantsReply  byte = 1 << iota
	hasMethod        // its name and shape; else the same as in the channel's last message
	hasDeadline      // see deadlines
	hasChain
	isStop
	isKill
	hasTicket // the result is to be an object or a stream
	hasParcel // the argument has refs
)

// headSize holds the envelope of most records, on the stack.
const headSize = 96

func appendHead(dst []byte, op byte, channel uint64) []byte {
	return wire.AppendUint(append(dst, op), channel)
}
