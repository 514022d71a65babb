package slots

// lookUp learns what other servers have stored of a job's prompt. The job may use that until done is called.
func (s *Scheduler) lookUp(*job) (done func()) {
	s.cache.Refresh()
	return func() {}
}

// outlives reports whether some tier keeps state when the process ends.
func (o Options) outlives() bool { return o.DiskBytes > 0 }
