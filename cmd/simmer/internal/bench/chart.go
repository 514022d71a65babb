package bench

import (
	"bytes"
	_ "embed"
	"fmt"
	"html/template"
	"math"
	"slices"
	"strings"
)

//go:embed chart.svg
var chartSource string

var chartTemplate = template.Must(template.New("").Parse(chartSource))

// The plot of a panel, in the units of chart.svg.
const (
	plotLeft, plotWidth = 64.0, 676.0
	plotTop, plotHeight = 52.0, 180.0
	panelHeight         = 290
	legendLine          = 20
)

// pens have a contrast of 3 or more on both white and black, and differ in their dashes too.
var pens = []pen{{"#2f81f7", "none"}, {"#d9661f", "7 4"}, {"#1f9d74", "2 4"}, {"#b866d9", "10 4 2 4"}}

type pen struct{ Color, Dashes string }

type chart struct {
	Height int
	Legend []legend
	Panels []panel
}

type legend struct {
	Pen  pen
	Y    int
	Text string
}

type panel struct {
	Y            int
	Title, About string
	Waits, Turns []tick
	Lines        []line
}

type tick struct {
	At   float64
	Text string
}

// line is a target's median, and the outline of the range of its repeats.
type line struct {
	Pen          pen
	Median, Band string
}

// chart draws the wait for each turn, with a panel for each workload that has turns. It returns nil if none has.
func (r *results) chart() ([]byte, error) {
	var c chart
	for i, t := range r.Targets {
		c.Height += legendLine
		c.Legend = append(c.Legend, legend{pens[i%len(pens)], c.Height, printable(t.Name + ", " + t.Model)})
	}
	c.Height += legendLine / 2
	for _, o := range r.Workloads {
		if o.charted && len(o.Runs) > 0 {
			c.Panels = append(c.Panels, o.panel(len(r.Targets), c.Height))
			c.Height += panelHeight
		}
	}
	if len(c.Panels) == 0 {
		return nil, nil
	}
	var svg bytes.Buffer
	err := chartTemplate.Execute(&svg, c)
	return svg.Bytes(), err
}

func (o *outcome) panel(targets, top int) panel {
	p := panel{Y: top, Title: "Wait for the first token: " + o.Name, About: o.About}
	turns, longest := len(o.Runs[0].Requests), 1e-3
	for _, r := range o.Runs {
		longest = max(longest, slices.Max(r.waits()))
	}
	waitStep := roundStep(longest / 5)
	steps := math.Ceil(longest / waitStep)
	x := func(turn int) float64 { return math.Round(plotLeft + plotWidth*(float64(turn)-0.5)/float64(turns)) }
	y := func(wait float64) float64 { return math.Round(10*(plotTop+plotHeight*(1-wait/waitStep/steps))) / 10 }
	for i := range int(steps) + 1 {
		p.Waits = append(p.Waits, tick{y(float64(i) * waitStep), fmt.Sprintf("%.4g s", float64(i)*waitStep)})
	}
	turnStep := int(roundStep(max(1, float64(turns)/10)))
	for turn := turnStep; turn <= turns; turn += turnStep {
		p.Turns = append(p.Turns, tick{x(turn), fmt.Sprint(turn)})
	}
	for target := range targets {
		var median, low, high []string
		for i := range turns {
			s := o.across(target, func(r run) float64 { return r.Requests[i].Wait })
			point := func(wait float64) string { return fmt.Sprintf("%g,%g", x(i+1), y(wait)) }
			median, low, high = append(median, point(s.Median)), append(low, point(s.Min)), append(high, point(s.Max))
		}
		slices.Reverse(high)
		// A lone point is drawn only if it is given twice.
		median = append(median, median[turns-1])
		p.Lines = append(p.Lines, line{pens[target%len(pens)], strings.Join(median, " "), strings.Join(append(low, high...), " ")})
	}
	return p
}

// roundStep returns the least of 1, 2 and 5 times a power of ten that is not below least.
func roundStep(least float64) float64 {
	power := math.Pow(10, math.Floor(math.Log10(least)))
	for _, factor := range []float64{1, 2, 5} {
		if factor*power >= least {
			return factor * power
		}
	}
	return 10 * power
}
