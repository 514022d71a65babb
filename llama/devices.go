package llama

// #include "shim.h"
import "C"

import (
	"slices"
	"strings"
)

// Device is something that the engine can compute on.
type Device struct {
	Name        string
	Description string
	FreeBytes   uint64
	TotalBytes  uint64

	c    C.ggml_backend_dev_t
	kind C.enum_ggml_backend_dev_type
	// busID, where it is known, is the same for one card under two backends.
	busID  string
	remote bool
}

func devices() (all []Device) {
	initEngine()
	for i := range C.ggml_backend_dev_count() {
		c := C.ggml_backend_dev_get(i)
		var props C.struct_ggml_backend_dev_props
		C.ggml_backend_dev_get_props(c, &props)
		all = append(all, Device{
			Name: C.GoString(props.name), Description: C.GoString(props.description),
			FreeBytes: uint64(props.memory_free), TotalBytes: uint64(props.memory_total),
			c: c, kind: props._type, busID: C.GoString(props.device_id), remote: isRPC(c),
		})
	}
	return all
}

// namedDevices returns the devices that ModelOptions.Devices names.
func namedDevices(names []string) (named []Device, err error) {
	if slices.Equal(names, []string{"none"}) {
		return nil, nil
	}
	choices := map[string]Device{"none": {}}
	for _, device := range devices() {
		if device.kind != C.GGML_BACKEND_DEVICE_TYPE_CPU {
			choices[device.Name] = device
		}
	}
	for _, name := range names {
		for choice := range choices {
			if strings.EqualFold(choice, name) {
				name = choice
			}
		}
		if err := checkChoice("device", name, choices); err != nil {
			return nil, err
		}
		if device := choices[name]; device.c != nil {
			named = append(named, device)
		}
	}
	return named, nil
}

// namedDevice returns nil for "" and "none".
func namedDevice(name string) (C.ggml_backend_dev_t, error) {
	named, err := namedDevices([]string{name})
	if len(named) == 0 {
		return nil, err
	}
	return named[0].c, nil
}

// defaultDevices are those that the engine picks: remote ones first, then each card once, and integrated GPUs only if there is no card.
func defaultDevices() []Device {
	var remote, cards, integrated []Device
	for _, device := range devices() {
		seen := device.busID != "" && slices.ContainsFunc(cards, func(card Device) bool { return card.busID == device.busID })
		switch {
		case device.remote:
			remote = append(remote, device)
		case device.kind == C.GGML_BACKEND_DEVICE_TYPE_GPU && !seen:
			cards = append(cards, device)
		case device.kind == C.GGML_BACKEND_DEVICE_TYPE_IGPU:
			integrated = append(integrated, device)
		}
	}
	if len(cards) == 0 {
		cards = integrated
	}
	return append(remote, cards...)
}

// gpus returns those that the layers are dealt to, in order.
func (o ModelOptions) gpus() []Device {
	chosen, _ := namedDevices(o.Devices)
	if len(o.Devices) == 0 {
		chosen = defaultDevices()
	}
	if o.SplitMode == "none" {
		if o.MainGPU < 0 || o.MainGPU >= len(chosen) {
			return nil
		}
		chosen = chosen[o.MainGPU : o.MainGPU+1]
	}
	return slices.DeleteFunc(chosen, func(d Device) bool { return d.kind == C.GGML_BACKEND_DEVICE_TYPE_ACCEL })
}

// Offloads reports whether any layers would go to a device.
func (o ModelOptions) Offloads() bool { return o.GPULayers != 0 && len(o.gpus()) > 0 }

// bufferTypes are the places for a tensor, by name.
func bufferTypes() map[string]C.ggml_backend_buffer_type_t {
	types := map[string]C.ggml_backend_buffer_type_t{}
	for _, device := range devices() {
		t := C.ggml_backend_dev_buffer_type(device.c)
		types[C.GoString(C.ggml_backend_buft_name(t))] = t
	}
	return types
}
