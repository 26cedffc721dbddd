from loadcombine._adapters.paddle.launcher import main

if __name__ == "__main__":
    main()
