all: $(OUT)/waits

$(OUT)/waits: waits.c Makefile
	$(CC) -O2 -fomit-frame-pointer -g -pthread -o $@ $<
