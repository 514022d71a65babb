package prefix

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAnOverlappedNodeStaysAsLongAsItsTokensDo(t *testing.T) {
	root := NewRoot("")
	system, first := root.Child(0, []int32{1, 2}), root.Child(0, []int32{1, 2, 3, 4})
	second := first.Child(3, []int32{5})
	require.True(t, system.IsOverlapped())
	require.False(t, first.IsOverlapped())

	cuts := root.Cuts(Conversation{Paths: [][]int32{first.Path()}})
	require.Equal(t, []Cut{{first, 3}}, cuts)
	shorter := cuts[0].Apply()
	require.ElementsMatch(t, []Cut{{system, 0}, {second, 3}, {shorter, 0}}, root.Cuts(Conversation{Paths: [][]int32{second.Path()}}))
}
