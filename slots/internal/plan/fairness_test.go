package plan

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestPeopleAreServedByTheirWeights(t *testing.T) {
	for _, c := range []struct{ slots, replyTokens int }{{1, 100}, {4, 100}, {8, 100}, {4, 2000}, {1, 2000}} {
		s := newSimulation(t, Shape{PoolCells: 1 << 20, Slots: c.slots, CacheBytes: roomy}, largeGPU)
		var clients []*client
		// The light one comes first, and spreads its requests over many tenants.
		for _, share := range []Share{{"light", 0}, {"heavy", 3}} {
			for i := range 400 {
				j := of(fmt.Sprint(i%5), chat(words(len(clients), 20)))
				j.Share = share
				clients = append(clients, s.send(j, c.replyTokens))
			}
			s.runBatches(1)
		}
		s.runBatches(40 * c.replyTokens)
		generated := map[string]float64{}
		for _, client := range clients {
			generated[client.job.Share.Person] += float64(client.job.Generated)
		}
		require.InEpsilon(t, 3, generated["heavy"]/generated["light"], 0.25, "%+v: %v", c, generated)
	}
}

func TestTheLightestWeightStillGetsATurn(t *testing.T) {
	s := newSimulation(t, Shape{PoolCells: 1 << 20, Slots: 4, CacheBytes: roomy}, largeGPU)
	for i := range 200 {
		j := chat(words(i, 100))
		j.Share = Share{"heavy", 100}
		s.send(j, 5000)
	}
	s.runBatches(50)
	j := chat(words(999, 30))
	j.Share = Share{"light", 0.01}
	require.Less(t, s.ask(j, 16).batchesTaken(), 400)
}
