package server

import (
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"simmer/internal/testkit"
)

// The router is asked, since it answers to more than its table lists.
func TestPromisedRoutes(t *testing.T) {
	s := New(Options{})
	var lines []string
	for _, route := range s.routeTable() {
		for _, path := range route.paths {
			for _, method := range []string{route.method, http.MethodHead} {
				for _, prefix := range []string{"", "/api"} {
					reply := httptest.NewRecorder()
					s.ServeHTTP(reply, httptest.NewRequestWithContext(t.Context(), method, "http://localhost"+prefix+path, nil))
					// A route may answer 404 itself, for an id that it does not know.
					if !strings.Contains(reply.Body.String(), "no such route") && reply.Code != http.StatusMethodNotAllowed {
						lines = append(lines, method+" "+prefix+path)
					}
				}
			}
		}
	}
	testkit.RequireKept(t, "routes.txt", lines)
}

func TestPromisedNames(t *testing.T) {
	packages := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) {
		list := exec.CommandContext(t.Context(), "go", "list", "-export", "-f", "{{.Export}}", path)
		list.Stderr = os.Stderr
		file, err := list.Output()
		if err != nil {
			return nil, err
		}
		return os.Open(strings.TrimSpace(string(file)))
	})
	var lines []string
	for _, path := range []string{"simmer/llama", "simmer/slots", "simmer/server"} {
		p, err := packages.Import(path)
		require.NoError(t, err)
		for _, name := range p.Scope().Names() {
			if declared := p.Scope().Lookup(name); declared.Exported() {
				lines = append(lines, describe(p.Name()+"."+name, declared)...)
			}
		}
	}
	testkit.RequireKept(t, "names.txt", lines)
}

func describe(name string, declared types.Object) []string {
	switch declared := declared.(type) {
	case *types.Const:
		return []string{fmt.Sprintf("%s const %s = %s", name, spell(declared.Type()), declared.Val().ExactString())}
	case *types.Var:
		return []string{name + " var " + spell(declared.Type())}
	case *types.TypeName:
		if declared.IsAlias() {
			return []string{name + " type = " + spell(types.Unalias(declared.Type()))}
		}
		return describeType(name, declared.Type())
	}
	return []string{name + " " + spell(declared.Type())}
}

// A struct may gain fields and methods. An interface may not, since others implement it, so it is one line.
func describeType(name string, t types.Type) []string {
	lines := []string{name + " type " + spell(t.Underlying())}
	if fields, isStruct := t.Underlying().(*types.Struct); isStruct {
		lines = []string{name + " type struct"}
		for i := range fields.NumFields() {
			if f := fields.Field(i); f.Exported() {
				kind := map[bool]string{false: "field", true: "embedded"}[f.Embedded()]
				lines = append(lines, strings.TrimSpace(fmt.Sprintf("%s.%s %s %s %s", name, f.Name(), kind, spell(f.Type()), fields.Tag(i))))
			}
		}
	}
	for method := range types.NewMethodSet(types.NewPointer(t)).Methods() {
		if m := method.Obj(); m.Exported() {
			lines = append(lines, fmt.Sprintf("%s.%s method %s", name, m.Name(), spell(m.Type())))
			if types.NewMethodSet(t).Lookup(m.Pkg(), m.Name()) != nil {
				lines = append(lines, fmt.Sprintf("%s.%s method of the value", name, m.Name()))
			}
		}
	}
	return lines
}

// spell leaves out the names of parameters, on which no program depends.
func spell(t types.Type) string { return types.TypeString(unnamed(t), (*types.Package).Name) }

func unnamed(t types.Type) types.Type {
	tuple := func(named *types.Tuple) *types.Tuple {
		var variables []*types.Var
		for v := range named.Variables() {
			variables = append(variables, types.NewParam(token.NoPos, nil, "", unnamed(v.Type())))
		}
		return types.NewTuple(variables...)
	}
	switch t := t.(type) {
	case *types.Signature:
		return types.NewSignatureType(nil, nil, nil, tuple(t.Params()), tuple(t.Results()), t.Variadic())
	case *types.Interface:
		var methods []*types.Func
		for m := range t.Methods() {
			methods = append(methods, types.NewFunc(token.NoPos, m.Pkg(), m.Name(), unnamed(m.Type()).(*types.Signature)))
		}
		return types.NewInterfaceType(methods, nil)
	}
	return t
}
