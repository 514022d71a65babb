package native

import (
	"net/http"
	"unicode/utf8"

	"simmer/llama"
	"simmer/server/internal/fault"
	"simmer/server/internal/generate"
	"simmer/server/internal/input"
	"simmer/server/internal/loaded"
	"simmer/server/internal/wire"
)

type describedToken struct {
	ID llama.Token `json:"id"`
	// Piece is text, or the numbers of its bytes.
	Piece any `json:"piece"`
}

// Tokenize turns text into token ids.
func Tokenize(m *loaded.Model, reply *wire.Reply, r *http.Request) error {
	request := struct {
		Content      input.Input `json:"content"`
		AddSpecial   bool        `json:"add_special"`
		ParseSpecial bool        `json:"parse_special"`
		WithPieces   bool        `json:"with_pieces"`
	}{ParseSpecial: true}
	if err := wire.Decode(r, &request); err != nil {
		return err
	}
	if err := input.CheckText(m.Vocab, input.Prompts{request.Content}.Texts()...); err != nil {
		return err
	}
	tokens, err := request.Content.Tokenize(m.Vocab, llama.TokenizeOptions{AddSpecial: request.AddSpecial, ParseControl: request.ParseSpecial})
	if err != nil {
		return err
	}
	if !request.WithPieces {
		return reply.JSON(wire.Object{"tokens": tokens})
	}
	if err := input.CheckTokenCount(m, len(tokens)); err != nil {
		return err
	}
	described := make([]describedToken, len(tokens))
	for i, token := range tokens {
		piece := m.Vocab.Piece(token)
		described[i] = describedToken{token, piece}
		if !utf8.ValidString(piece) {
			described[i].Piece = generate.ByteValues(piece)
		}
	}
	return reply.JSON(wire.Object{"tokens": described})
}

// Detokenize turns token ids into text.
func Detokenize(m *loaded.Model, reply *wire.Reply, r *http.Request) error {
	var request struct {
		Tokens []llama.Token `json:"tokens"`
	}
	if err := wire.Decode(r, &request); err != nil {
		return err
	}
	if err := m.Vocab.Check(request.Tokens); err != nil {
		return fault.Invalid("%v", err)
	}
	return reply.JSON(wire.Object{"content": m.Vocab.Text(request.Tokens)})
}
