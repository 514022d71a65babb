package llama

// #include "shim.h"
import "C"

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
)

// HeadKind is llama-server's name for a kind of draft head, without "draft-".
type HeadKind string

// MTP goes on from the model's last hidden state, and EAGLE3 from the inputs of three layers. DFlash guesses a whole block at once.
const (
	MTP    HeadKind = "mtp"
	EAGLE3 HeadKind = "eagle3"
	DFlash HeadKind = "dflash"
)

// ErrHeadNotRun is about a sound head that cannot be used.
var ErrHeadNotRun = errors.New("the draft head cannot be run")

// FileHead is what a file's header shows of a draft head.
type FileHead struct {
	// Kind is empty if the file has none.
	Kind HeadKind
	// InModel means that the file is also a whole model.
	InModel bool
}

// FindHead reads the header of the model at path. An error may be ErrHeadNotRun.
func FindHead(path string, options ModelOptions) (head FileHead, err error) {
	initEngine()
	files := options.Files(path)
	if err := checkGGUF(files[0]); err != nil {
		return head, err
	}
	var arrays arena
	defer arrays.free()
	tensors, err := tensorSizes(files, &arrays)
	if err != nil {
		return head, err
	}
	header := C.shim_gguf_open(arrays.text(files[0]))
	if header == nil {
		return head, explainLoadFailure(path, takeEngineError())
	}
	defer C.gguf_free(header)
	var name string
	if key := C.gguf_find_key(header, arrays.text("general.architecture")); key >= 0 && C.gguf_get_kv_type(header, key) == C.GGUF_TYPE_STRING {
		name = C.GoString(C.gguf_get_val_str(header, key))
	}
	for tensor := range tensors {
		head.InModel = head.InModel || strings.HasPrefix(tensor, "blk.0.")
		if strings.HasSuffix(tensor, ".nextn.eh_proj.weight") {
			head.Kind = MTP
		}
	}
	switch {
	case name == string(EAGLE3), name == string(DFlash):
		return FileHead{Kind: HeadKind(name)}, nil
	case name == "gemma4-assistant":
		return FileHead{}, fmt.Errorf("%w: it works inside the model's own KV pool", ErrHeadNotRun)
	}
	return head, nil
}

// sampleFile tells the weights of heads apart without reading them all. A mistake only makes drafts worse.
func sampleFile(path string) ([]byte, error) {
	const samples, sampleBytes = 16, 4096
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	size, err := file.Seek(0, io.SeekEnd)
	hash := sha256.New()
	for i := int64(1); i <= samples && err == nil; i++ {
		_, err = io.Copy(hash, io.NewSectionReader(file, max(0, size*i/samples-sampleBytes), sampleBytes))
	}
	return hash.Sum(nil), errors.Join(err, file.Close())
}

// CheckHead reports why the head of weights cannot draft for a context of the model at path, without loading either.
func CheckHead(path string, weights ModelOptions, context ContextOptions) error {
	m, _, err := open(path, weights, true)
	if err != nil {
		return err
	}
	defer m.Close()
	m.vocab = newVocab(m)
	return cmp.Or(m.checkTakesHead(context), m.head.checkVocabulary(m.vocab))
}

func (m *Model) checkTakesHead(o ContextOptions) error {
	switch {
	case m.architecture(o).wholeState:
		return fmt.Errorf("%w: a model that is cached as whole sequences cannot take a draft back", ErrHeadNotRun)
	case m.embeds(o):
		return fmt.Errorf("%w: the model is set up for embeddings", ErrHeadNotRun)
	}
	return nil
}
