package publish

// byDeadline is a heap of sends, with the first to time out on top.
type byDeadline []*Send

func (h byDeadline) Len() int { return len(h) }

func (h byDeadline) Less(i, j int) bool {
	a, b := h[i].deadline, h[j].deadline
	return !a.IsZero() && (b.IsZero() || a.Before(b))
}

func (h byDeadline) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].index, h[j].index = i, j
}

func (h *byDeadline) Push(item any) {
	s := item.(*Send)
	s.index = len(*h)
	*h = append(*h, s)
}

func (h *byDeadline) Pop() any {
	last := len(*h) - 1
	s := (*h)[last]
	(*h)[last], *h = nil, (*h)[:last]
	return s
}
