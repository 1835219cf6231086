# Part of a pod.
spec:
  volumes:
    - name: shm
      emptyDir: {medium: Memory, sizeLimit: $size}
