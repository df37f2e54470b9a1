all: $(OUT)/load $(OUT)/cost

$(OUT)/%: %.c
	$(CC) -O2 -Wall -static -o $@ $<
